find_package(spdlog REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
rung_folder(base LIBRARIES fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads)
target_link_libraries(rung_base PRIVATE PkgConfig::prometheus)
