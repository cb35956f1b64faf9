project(
  'agentjail',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'optimization=2',
    'warning_level=2',
    # Boost and gRPC headers are then read once a folder. scripts/test builds smaller units.
    'unity=on',
    'unity_size=100',
  ],
)

add_project_arguments(
  # Designated initialisers leave out the fields whose default is right.
  '-Wno-missing-field-initializers',
  # g++ 12 reports false overlaps inside std::string's operator+ when it optimises.
  meson.get_compiler('cpp').get_supported_arguments('-Wno-restrict'),
  '-ffunction-sections',
  '-fdata-sections',
  '-fstack-protector-strong',
  language: 'cpp',
)

# Some distributions' compilers set a higher level themselves.
fortified = meson.get_compiler('cpp').get_define('_FORTIFY_SOURCE', args: '-O2') != ''
if not fortified and get_option('optimization') not in ['0', 'plain']
  add_project_arguments('-D_FORTIFY_SOURCE=2', language: 'cpp')
endif
if host_machine.system() == 'linux'
  add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'cpp')
endif

if get_option('unity') == 'on'
  # g++ takes the sources of a unity build for headers.
  add_project_arguments(
    meson.get_compiler('cpp').get_supported_arguments('-Wno-subobject-linkage'),
    language: 'cpp',
  )
endif

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
endif

root = include_directories('.')
threads = dependency('threads')
json = dependency('nlohmann_json')
re2 = dependency('re2')
yaml = dependency('yaml-cpp')
grpc = dependency('grpc++')

subdir('base')
subdir('proto')
subdir('policy')
subdir('daemon')
subdir('client')
subdir('packaging')
subdir('tests')
