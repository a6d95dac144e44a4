"""Forecasting: one global LSTM over many series, with calibrated intervals and backtests."""
