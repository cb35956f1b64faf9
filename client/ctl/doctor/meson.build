ctl_sources += files(
  'findings.cc',
  'guarantees.cc',
  'trial_process.cc',
  'proof.cc',
  'trial_home.cc',
)
