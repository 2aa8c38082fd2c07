"""The vocabulary inside a `.gguf` model of llama.cpp."""
