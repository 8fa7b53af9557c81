"""What covey keeps on disk."""
