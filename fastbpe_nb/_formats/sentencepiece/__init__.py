"""SentencePiece's `.model`."""
