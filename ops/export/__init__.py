"""Taking results out of the store."""
