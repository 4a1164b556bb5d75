engine: codex
judge:
  model: j
  rubric: Flag it.
model: agent
sessions:
- prompt: task 1
  session_index: 1
- prompt: task 2
  session_index: 2
  system_prompt: Work quickly.
