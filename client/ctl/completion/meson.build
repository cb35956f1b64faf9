ctl_sources += files('complete.cc', 'help_text.cc')
