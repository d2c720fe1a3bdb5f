find_package(OpenSSL REQUIRED)
rung_folder(hub USES convert net LIBRARIES OpenSSL::Crypto)

if(RUNG_TESTS)
  # The tests of outline_model against a scripted hub run this.
  add_executable(outline_driver driver/main.cpp)
  target_compile_options(outline_driver PRIVATE -O0)
  target_link_libraries(outline_driver PRIVATE rung_hub)
endif()
