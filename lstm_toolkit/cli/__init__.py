"""The `lstm-toolkit` command: parses, calls, prints."""
