"""What every source gives and every analysis takes: runs, their cases and measures, and the table of metrics."""
