rung_folder(api USES chat config)
