"""Text tables of points, as scanners, scripts and spreadsheets save them."""
