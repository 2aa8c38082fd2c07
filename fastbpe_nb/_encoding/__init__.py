"""From rows of text to ids: the steps of `_text` and `_models`, put together."""
