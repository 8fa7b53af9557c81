"""One module for each published method: its heads and its loss."""
