"""The tables of a report, as text cells that every output format can render."""
