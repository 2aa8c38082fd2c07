"""The fewest tokens that a vocabulary of a given size can reach, and a vocabulary that comes close."""
