"""The next character or word of plain text."""
