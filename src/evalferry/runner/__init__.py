"""Scoring a suite: the loop, its journal, and what it calls: a function, an endpoint, GuardBench's benchmark()."""
