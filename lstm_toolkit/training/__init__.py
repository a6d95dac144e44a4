"""The one fit routine, and fast prediction."""
