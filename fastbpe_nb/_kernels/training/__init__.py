"""Learn merges and pieces from counted words."""
