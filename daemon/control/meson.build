daemon_sources += files(
  'control_service.cc',
  'describe_policy.cc',
  'edit_policy.cc',
  'evidence.cc',
  'history.cc',
  'plan_edits.cc',
  'trust_handler.cc',
  'why.cc',
)
