rung_folder(weights USES quant)
