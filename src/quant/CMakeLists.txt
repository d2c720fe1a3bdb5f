rung_folder(quant)
