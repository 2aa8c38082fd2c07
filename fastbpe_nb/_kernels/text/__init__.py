"""Normalize, split, count and decode text."""
