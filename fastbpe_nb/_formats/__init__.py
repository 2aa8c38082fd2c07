"""File formats, one a module, each to and from `_spec`."""
