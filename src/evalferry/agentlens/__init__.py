"""AgentLens: its run folders and verdicts, to and from EvalPort."""
