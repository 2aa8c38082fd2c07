"""Metrics, audits and pictures that help to choose a tokenizer."""
