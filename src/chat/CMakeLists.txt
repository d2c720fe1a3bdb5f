rung_folder(chat)
