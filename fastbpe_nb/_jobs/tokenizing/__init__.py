"""Turn a corpus into a folder of token ids."""
