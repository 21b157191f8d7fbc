"""Helpers that several packages share: files, precision, serialization and error reporting."""
