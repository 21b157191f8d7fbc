"""Scoring of networks and prediction files on a split. The entry point is ``training.evaluate``."""
