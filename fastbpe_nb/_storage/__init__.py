"""Paths, globs and object stores; atomic writes and locks."""
