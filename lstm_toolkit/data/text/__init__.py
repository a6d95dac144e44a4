"""Unicode normalization, vocabularies and the file layouts of texts."""
