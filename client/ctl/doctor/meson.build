ctl_sources += files(
  'findings.cc',
  'guarantees.cc',
  'hand.cc',
  'proof.cc',
  'scene.cc',
)
