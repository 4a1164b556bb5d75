"""Arrays in, numbers out. Nothing here knows a run or a file."""
