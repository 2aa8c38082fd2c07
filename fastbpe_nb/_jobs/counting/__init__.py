"""Count the words of a corpus."""
