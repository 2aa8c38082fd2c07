"""The kernels of beam and exact search, which make merges and take them back."""
