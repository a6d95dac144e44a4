"""Exports, each checked in its own runtime against the estimator."""
