daemon_sources += files(
  'agent_login.cc',
  'egress.cc',
  'plan.cc',
  'portable_policy.cc',
  'service.cc',
  'staging.cc',
  'variables.cc',
)
