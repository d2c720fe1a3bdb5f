pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
rung_folder(text LIBRARIES PkgConfig::pcre2 PkgConfig::utf8proc)
