"""Beam and exact search for merges that save more than the greedy ones."""
