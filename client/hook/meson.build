hook_payload_sources = files(
  'adapter.cc',
  'claude.cc',
  'codex.cc',
  'copilot.cc',
  'cursor.cc',
  'gemini.cc',
  'json.cc',
  'tool_call.cc',
)
agentjail_sources += hook_payload_sources + files('hook.cc', 'statusline.cc')
