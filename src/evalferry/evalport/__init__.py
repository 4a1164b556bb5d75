"""The EvalPort format: its model, rules, reader and writer. Nothing here knows a tool."""
