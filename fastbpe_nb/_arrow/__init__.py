"""Sources, sinks, and Arrow buffers to and from NumPy."""
