"""./dev bench: rung beside llama.cpp."""
