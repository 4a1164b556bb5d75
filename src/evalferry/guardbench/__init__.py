"""GuardBench: its files and metrics, to and from EvalPort, and running a suite through it."""
