include(${PROJECT_SOURCE_DIR}/cmake/xgrammar.cmake)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
rung_folder(grammar LIBRARIES xgrammar PkgConfig::utf8proc)

if(RUNG_TESTS)
  # The tests that compare schemas with Python's jsonschema run this.
  add_executable(grammar_driver driver/main.cpp)
  target_link_libraries(grammar_driver PRIVATE rung_grammar rung_text rung_weights)
endif()
