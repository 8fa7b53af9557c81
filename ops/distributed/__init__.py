"""Embedding and training on several machines, through Ray. They call the same ops as one does."""
