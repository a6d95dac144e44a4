"""One label for each clip of sound."""
