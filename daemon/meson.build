# Out-of-line library code keeps the build within its time.
daemon_dependencies = [
  policy,
  stubs,
  threads,
  declare_dependency(
    compile_args: ['-DBOOST_ASIO_SEPARATE_COMPILATION'],
    dependencies: dependency('boost', version: '>=1.81'),
  ),
  dependency('libgit2'),
  dependency('libnghttp2'),
  dependency('libplist-2.0'),
  dependency('libzstd'),
  dependency('openssl'),
  dependency('pugixml'),
  dependency('spdlog'),
  dependency('sqlite3'),
  dependency('zlib'),
]
if platform == 'linux'
  daemon_dependencies += [dependency('libmnl'), dependency('libnftnl'), dependency('libseccomp')]
  daemon_dependencies += dependency('libsystemd')
endif

if get_option('b_sanitize').contains('undefined')
  # clang 14 cannot compile a coroutine with this one check.
  unchecked = meson.get_compiler('cpp').get_supported_arguments('-fno-sanitize=function')
  daemon_dependencies += declare_dependency(compile_args: unchecked)
endif

daemon_parts = {'asio': static_library('asio', 'asio.cc', dependencies: daemon_dependencies)}
daemon_libraries = [daemon_parts['asio']]
foreach folder : ['agents', 'approvals', 'audit', 'cloud', 'config', 'control', 'files', 'host', 'http', 'keeper', 'network', 'outside', 'rpc', 'sandbox', 'sessions', 'web']
  daemon_sources = []
  subdir(folder)
  daemon_parts += {folder: static_library(folder, daemon_sources, dependencies: daemon_dependencies)}
  daemon_libraries += daemon_parts[folder]
endforeach

daemon = declare_dependency(link_with: daemon_libraries, dependencies: daemon_dependencies)

executable('agentjail-daemon', 'main.cc', 'serve.cc', dependencies: daemon, install: true)
