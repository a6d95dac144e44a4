"""Pretraining of the forecasting network on synthetic series. `make pretrain` runs it."""
