"""Splits, the training loop, and the steps of one fold."""
