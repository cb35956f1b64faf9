machine = declare_dependency(
  link_with: static_library(
    'rules_machine',
    'fake_machine.cc',
    dependencies: unit_support,
    override_options: ['optimization=0'],
  ),
  compile_args: '-DCASES_DIRECTORY="@0@"'.format(meson.current_source_dir() / 'cases'),
)
executable('rules_probe', 'probe.cc', dependencies: [machine, unit_support], build_by_default: false)

sources = files('cases_test.cc', 'limits_test.cc', 'packs_test.cc', 'policy_test.cc', 'shell_test.cc')
uses = [machine]
