"""Trainers: from a table of words and counts to a tokenizer."""
