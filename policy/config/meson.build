policy_sources += files(
  'build.cc',
  'document.cc',
  'edit.cc',
  'encoding.cc',
  'layer.cc',
  'schema.cc',
  'settings.cc',
  'shape.cc',
  'spelling.cc',
  'to_json.cc',
  'yaml_text.cc',
)

install_data('policy.schema.json', install_dir: get_option('datadir') / 'agentjail')
