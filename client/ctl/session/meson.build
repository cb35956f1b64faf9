ctl_sources += files('backend.cc', 'commands.cc', 'local_backend.cc', 'review.cc')
