if get_option('tests')
  gtest = [dependency('gtest', main: true), dependency('gmock')]
  unit_support = declare_dependency(
    link_with: static_library('unit_support', 'unit/fake_host.cc', dependencies: policy),
    dependencies: [policy, dependency('protobuf')],
  )

  # Each folder sets `sources` and `uses`, and becomes one test program.
  foreach area : ['agents', 'concurrency', 'config', 'core', 'http', 'network', 'rules', 'seatbelt']
    subdir('unit' / area)
    if sources.length() > 0
      program = executable(
        area + '_test',
        sources,
        dependencies: [uses, unit_support, gtest],
        override_options: ['optimization=0'],
      )
      test(area, program, protocol: 'gtest', timeout: 300)
    endif
  endforeach
  if get_option('fuzz')
    subdir('fuzz')
  endif
endif
