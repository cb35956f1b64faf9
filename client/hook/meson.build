agentjail_sources += files(
  'adapter.cc',
  'claude.cc',
  'codex.cc',
  'copilot.cc',
  'cursor.cc',
  'gemini.cc',
  'hook.cc',
  'json.cc',
  'statusline.cc',
  'tool_call.cc',
)
