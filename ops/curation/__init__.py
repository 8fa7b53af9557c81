"""Keeping a published clustering: stable ids, corrections and new images."""
