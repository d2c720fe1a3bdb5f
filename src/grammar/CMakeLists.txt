include(${PROJECT_SOURCE_DIR}/cmake/xgrammar.cmake)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
rung_folder(grammar LIBRARIES xgrammar PkgConfig::utf8proc)
