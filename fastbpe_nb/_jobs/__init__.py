"""Work over many files."""
