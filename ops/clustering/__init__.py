"""From vectors to a partition, without labels."""
