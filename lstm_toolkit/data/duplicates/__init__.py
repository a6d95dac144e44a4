"""Find near-duplicate texts and signals, and overlapping windows, without comparing all pairs of rows."""
