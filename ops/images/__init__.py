"""Finding, reading and decoding source images."""
