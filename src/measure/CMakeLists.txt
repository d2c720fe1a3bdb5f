rung_folder(measure USES kernels weights text model engine)
