find_package(spdlog REQUIRED)
rung_folder(base LIBRARIES fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads)
