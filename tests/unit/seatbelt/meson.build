sources = files('agreement_test.cc', 'evaluator.cc', 'evaluator_test.cc', 'profile_test.cc')
golden = '-DGOLDEN_DIRECTORY="@0@"'.format(meson.current_source_dir() / 'golden')
uses = [declare_dependency(compile_args: golden)]
