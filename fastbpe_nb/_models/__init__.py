"""The tables that a model needs to turn one word into ids."""
