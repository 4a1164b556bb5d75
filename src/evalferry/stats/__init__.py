"""Statistics on arrays. Nothing here knows a run or a file."""
