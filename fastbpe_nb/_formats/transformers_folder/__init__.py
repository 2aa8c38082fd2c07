"""The files that transformers keeps beside a tokenizer."""
