rung_folder(local USES chat engine grammar hub model text weights)

if(RUNG_TESTS)
  # The tests that compare schemas with Python's jsonschema run this.
  add_executable(grammar_driver driver/main.cpp)
  target_link_libraries(grammar_driver PRIVATE rung_local)
endif()
