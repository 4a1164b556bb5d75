"""Outcomes, statistics, comparisons and gates. It reads only EvalPort, and prints nothing."""
