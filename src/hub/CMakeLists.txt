find_package(OpenSSL REQUIRED)
rung_folder(hub USES convert net LIBRARIES OpenSSL::Crypto)
