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
