"""Where runs come from: a package for each source, one registry of them, and the search that asks them."""
