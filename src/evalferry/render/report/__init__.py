"""The report: one page that holds its own style, script and data."""
