"""LAS and LAZ, through laspy."""
