rung_folder(server USES api chat config net router)
