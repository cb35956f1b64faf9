policy_sources += files(
  'braces.cc',
  'builtins.cc',
  'expand.cc',
  'interpreter.cc',
  'parameter.cc',
  'parse.cc',
  'parse_compound.cc',
  'parse_redirection.cc',
  'parse_word.cc',
  'scan.cc',
  'variables.cc',
)
