daemon_sources += files(
  'file_watcher.cc',
  'https_get.cc',
  'inputs.cc',
  'policy_fetcher.cc',
  'policy_store.cc',
  'preferences.cc',
  'signed_policy.cc',
  'sources.cc',
  'trust.cc',
)
