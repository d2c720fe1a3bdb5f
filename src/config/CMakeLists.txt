find_package(yaml-cpp REQUIRED)
rung_folder(config LIBRARIES yaml-cpp)
