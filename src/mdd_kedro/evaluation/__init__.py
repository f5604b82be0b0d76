"""Metrics and statistics of cross-validated predictions."""
