rung_folder(engine USES model)
