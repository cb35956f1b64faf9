# Out-of-line library code keeps the build within its time.
daemon_dependencies = [
  policy,
  stubs,
  threads,
  declare_dependency(
    compile_args: ['-DBOOST_ASIO_SEPARATE_COMPILATION', '-DBOOST_BEAST_SEPARATE_COMPILATION'],
    dependencies: dependency('boost', version: '>=1.81'),
  ),
  dependency('libcares'),
  dependency('libgit2'),
  dependency('libmnl'),
  dependency('libnftnl'),
  dependency('libnghttp2'),
  dependency('libseccomp'),
  dependency('openssl'),
  dependency('spdlog'),
  dependency('sqlite3'),
  dependency('zlib'),
]

daemon_sources = files('asio.cc')
subdir('agents')
subdir('audit')
subdir('config')
subdir('control')
subdir('host')
subdir('http')
subdir('network')
subdir('rpc')
subdir('sandbox')

daemon = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_dependencies),
  dependencies: daemon_dependencies,
)
