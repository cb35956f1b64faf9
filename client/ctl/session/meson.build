ctl_sources += files('commands.cc', 'local_backend.cc', 'no_cloud.cc', 'review.cc')
