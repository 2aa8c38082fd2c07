"""Measure tokenizers on a corpus."""
