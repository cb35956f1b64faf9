daemon_sources += files(
  'audit_rows.cc',
  'end_processes.cc',
  'handover_queue.cc',
  'kept.cc',
  'leftovers.cc',
  'own_files.cc',
  'prepare.cc',
  'previews.cc',
  'registry.cc',
  'registry_resume.cc',
  'registry_stop.cc',
  'terminal.cc',
)
if platform == 'linux'
  daemon_sources += files('linux/nesting.cc', 'linux/process_facts.cc', 'linux/syscall_filter.cc')
else
  daemon_sources += files('macos/linux_only.cc', 'macos/process_facts.cc')
endif
