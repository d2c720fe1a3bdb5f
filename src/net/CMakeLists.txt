find_package(CURL REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
rung_folder(net LIBRARIES CURL::libcurl Boost::headers Threads::Threads)
