"""The nine stages: each reads earlier outputs and seals its own."""
