"""The word cache, and what surrounds a model."""
