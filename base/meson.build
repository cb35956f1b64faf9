# The name of the subfolders that hold this system's own code.
platform = host_machine.system() == 'darwin' ? 'macos' : 'linux'

base_library = static_library(
  'base',
  files('environment.cc', 'files.cc', 'json_text.cc', 'outside_channel.cc', 'path.cc', 'state.cc', 'text.cc', 'unix_socket.cc'),
  files('browser_command.cc', 'directories.cc', 'percent.cc', 'session_log.cc', 'session_names.cc'),
  files(platform / 'descriptors.cc', platform / 'socket_calls.cc', platform / 'system.cc'),
  cpp_args: '-DAGENTJAIL_VERSION="@0@"'.format(meson.project_version()),
  include_directories: root,
  dependencies: json,
)
base = declare_dependency(link_with: base_library, include_directories: root)

# Apart from the rest, so that the static client needs no OpenSSL.
libcrypto = dependency('libcrypto')
base_crypto = declare_dependency(
  link_with: static_library(
    'base_crypto',
    files('base64.cc', 'digest.cc'),
    include_directories: root,
    dependencies: libcrypto,
  ),
  dependencies: libcrypto,
)
