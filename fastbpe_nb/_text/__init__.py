"""From text to words, and from tokens back to text."""
