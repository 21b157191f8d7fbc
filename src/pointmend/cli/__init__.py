"""Argument handling for the ``pointmend`` command."""
