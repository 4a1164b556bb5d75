"""The validator: the rules of the format, and the one way from JSON to checked objects."""
