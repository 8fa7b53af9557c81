"""The one training loop, and the views it draws."""
