"""Conversations to ids, and generated ids to replies."""
