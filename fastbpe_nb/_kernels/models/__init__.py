"""From words to ids, plainly or by sampling."""
