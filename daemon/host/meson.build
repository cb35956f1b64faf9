daemon_sources += files(
  'event_loop.cc',
  'git_facts.cc',
  'local_host.cc',
  'name_index.cc',
  'processes.cc',
  'tree_search.cc',
  'user_programs.cc',
  platform / 'clocks.cc',
  platform / 'desktop.cc',
  platform / 'file_events.cc',
  platform / 'processes.cc',
)
if platform == 'linux'
  daemon_sources += files('linux/shared_inotify.cc')
endif
