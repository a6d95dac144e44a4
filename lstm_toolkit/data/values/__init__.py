"""What a column's cells mean: numbers, dates or labels."""

from lstm_toolkit.data.dates import as_dates, is_dates
from lstm_toolkit.data.values.labels import as_labels, label_key
from lstm_toolkit.data.values.numbers import as_numbers, is_numeric

__all__ = ["as_dates", "as_labels", "as_numbers", "is_dates", "is_numeric", "label_key"]
