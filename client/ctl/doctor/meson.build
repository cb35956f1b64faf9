ctl_sources += files(
  'child.cc',
  'findings.cc',
  'guarantees.cc',
  'hand.cc',
  'proof.cc',
  'scene.cc',
)
