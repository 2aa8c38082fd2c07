"""From text to words: added tokens, normalizers and pre-tokenizers."""
