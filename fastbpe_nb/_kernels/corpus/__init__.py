"""Read, write and measure corpora."""
