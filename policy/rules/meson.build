policy_sources += files(
  'command_judge.cc',
  'examples.cc',
  'fan_out.cc',
  'file_effects.cc',
  'findings.cc',
  'judge.cc',
  'mcp.cc',
  'models.cc',
  'pack_node.cc',
  'pattern.cc',
  'permish.cc',
  'places.cc',
  'printing.cc',
  'program.cc',
  'read_pack.cc',
  'read_programs.cc',
  'rule_set.cc',
  'script_effects.cc',
  'script_tokens.cc',
  'statements.cc',
  'user_pattern.cc',
)

# In the order that they load: a pack may use the programs and places of those before it.
packs = []
foreach name : [
  'places',
  'programs_files',
  'programs_runners',
  'programs_tools',
  'files',
  'git',
  'system',
  'secrets',
  'services',
  'self',
  'tools',
  'opt_in',
]
  packs += files('packs' / name + '.yaml')
endforeach
policy_sources += custom_target(
  input: packs,
  output: 'built_in_packs.cc',
  command: [find_program('embed_packs.py'), '@OUTPUT@', '@INPUT@'],
)
