rung_folder(convert USES quant weights text)
