# `agentjail` is static: the dynamic loader alone would take longer than a hook call may. macOS
# allows no static program.
static_client = platform == 'linux'

subdir('rpc')

agentjail_dependencies = [client_rpc, json, dependency('protobuf-lite', static: static_client)]
agentjail_libraries = []
foreach folder : ['browser', 'hook', 'launcher', 'netproxy', 'outside', 'permish']
  agentjail_sources = []
  subdir(folder)
  if agentjail_sources.length() > 0
    agentjail_libraries += static_library(folder, agentjail_sources, dependencies: agentjail_dependencies)
  endif
endforeach

agentjail_libraries += static_library('roles', 'main.cc', dependencies: agentjail_dependencies)
agentjail_link_args = static_client ? ['-static', '-Wl,--gc-sections'] : ['-Wl,-dead_strip']
agentjail = executable(
  'agentjail',
  confinement_sources[platform],
  link_with: agentjail_libraries,
  dependencies: agentjail_dependencies,
  link_args: agentjail_link_args,
  install: true,
)
if get_option('tests')
  # It lets the tests take a Mac's path through the launcher and the daemon.
  executable(
    'agentjail-as-on-macos',
    confinement_sources['macos'],
    link_with: agentjail_libraries,
    dependencies: agentjail_dependencies,
    link_args: agentjail_link_args,
  )
endif
foreach role : ['agentjail-browser', 'agentjail-hook', 'agentjail-netproxy', 'agentjail-shield', 'permish']
  install_symlink(role, pointing_to: 'agentjail', install_dir: get_option('bindir'))
endforeach

subdir('ctl')
