rung_folder(local USES chat engine hub model text weights)
