rung_folder(model USES quant kernels weights)
