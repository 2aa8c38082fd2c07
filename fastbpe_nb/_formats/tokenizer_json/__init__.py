"""Hugging Face's `tokenizer.json`, which is also our own format."""
