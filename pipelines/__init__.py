"""One YAML recipe per task; installed as `lstm_toolkit.recipes`."""
