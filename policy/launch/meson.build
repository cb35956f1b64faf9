policy_sources += files(
  'describe.cc',
  'mirrors.cc',
  'mount_plan.cc',
  'step_list.cc',
  'wire_spec.cc',
)
