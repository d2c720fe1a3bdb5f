pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
rung_folder(text LIBRARIES PkgConfig::pcre2 PkgConfig::utf8proc)

if(RUNG_TESTS)
  # The tests that compare ChatTemplate with Python's Jinja2 run this.
  add_executable(template_driver jinja/driver/main.cpp)
  target_compile_options(template_driver PRIVATE -O0)
  target_link_libraries(template_driver PRIVATE rung_text)
endif()
