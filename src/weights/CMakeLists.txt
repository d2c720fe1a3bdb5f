pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
rung_folder(weights USES quant kernels LIBRARIES PkgConfig::uring PkgConfig::xxhash)
