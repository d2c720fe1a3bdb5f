find_package(OpenSSL REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
rung_folder(engine USES model LIBRARIES OpenSSL::Crypto PkgConfig::XXHASH)
