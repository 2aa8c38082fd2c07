"""Numba kernels on flat arrays. They trust their input: callers check it first."""
