"""Any EvalPort result set as a run. The other sources build on it to read their own exports."""
