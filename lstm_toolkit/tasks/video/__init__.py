"""The next frames of a clip."""
