rung_folder(engine)
