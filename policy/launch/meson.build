policy_sources += files(
  'describe.cc',
  'in_place.cc',
  'loosenings.cc',
  'mirrors.cc',
  'mount_plan.cc',
  'repair.cc',
  'step_list.cc',
  'tier.cc',
  'variables.cc',
  'wire_spec.cc',
)
