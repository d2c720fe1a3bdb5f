find_package(OpenSSL REQUIRED)
rung_folder(hub USES net LIBRARIES OpenSSL::Crypto)
