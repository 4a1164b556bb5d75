"""Shows what was computed elsewhere. Users' text stays text in every format."""
