"""From ids back to bytes."""
