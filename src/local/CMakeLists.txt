rung_folder(local USES chat engine grammar hub model text weights)
