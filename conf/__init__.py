"""Hydra configuration, installed as ``pointmend.conf``."""
