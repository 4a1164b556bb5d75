"""A judge held against people's labels: which items to label, and what the labels then say."""
