"""Rendering a report as Markdown, LaTeX, CSV or HTML. Each format escapes user-provided text."""
