"""Recipes, and the run folder: written whole, versioned, read back."""
