subdir('rpc')

# `agentjail` is static: the dynamic loader alone would take longer than a hook call may.
agentjail_dependencies = [client_rpc, json, dependency('protobuf-lite', static: true)]
agentjail_libraries = []
foreach folder : ['browser', 'hook', 'launcher', 'netproxy', 'outside', 'permish']
  agentjail_sources = []
  subdir(folder)
  if agentjail_sources.length() > 0
    agentjail_libraries += static_library(folder, agentjail_sources, dependencies: agentjail_dependencies)
  endif
endforeach

agentjail = executable(
  'agentjail',
  'main.cc',
  link_with: agentjail_libraries,
  dependencies: agentjail_dependencies,
  link_args: ['-static', '-Wl,--gc-sections'],
  install: true,
)
foreach role : ['agentjail-browser', 'agentjail-hook', 'agentjail-netproxy', 'agentjail-shield', 'permish']
  install_symlink(role, pointing_to: 'agentjail', install_dir: get_option('bindir'))
endforeach

subdir('ctl')
