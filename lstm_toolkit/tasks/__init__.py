"""One estimator per task, each beside its settings, network, baseline and metrics."""
