"""A tokenizer for transformers that runs on our kernels. Nothing else in the package imports transformers."""
