"""A labelled guardrail run, whatever its source: its dataset, suite and result set, and their keys.

The keys begin with "com.guardbench.", since GuardBench's files were the first to be written in this form.
"""
