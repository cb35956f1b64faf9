protoc = find_program('protoc')
grpc_plugin = find_program('grpc_cpp_plugin')
protoc_arguments = ['--proto_path=@SOURCE_ROOT@', '@INPUT@']

message_sources = []
message_headers = []
foreach name : ['agent', 'approval', 'cloud', 'control', 'kept', 'launch', 'pod', 'session', 'session_store', 'spec', 'tool', 'ui']
  generated = custom_target(
    input: name + '.proto',
    output: [name + '.pb.cc', name + '.pb.h'],
    command: [protoc, '--cpp_out=.', protoc_arguments],
  )
  message_sources += generated[0]
  message_headers += generated[1]
endforeach

stub_sources = []
stub_headers = []
foreach name : ['agent', 'approval', 'cloud', 'control', 'session', 'ui']
  generated = custom_target(
    name + '-stubs',
    input: name + '.proto',
    output: [name + '.grpc.pb.cc', name + '.grpc.pb.h'],
    command: [
      protoc,
      '--plugin=protoc-gen-grpc=' + grpc_plugin.full_path(),
      '--grpc_out=.',
      protoc_arguments,
    ],
  )
  stub_sources += generated[0]
  stub_headers += generated[1]
endforeach

# The messages name no runtime: `agentjail` links the lite one, and gRPC users the full one.
messages = declare_dependency(
  link_with: static_library('messages', message_sources, message_headers, include_directories: root),
  sources: message_headers,
  include_directories: root,
)
stubs = declare_dependency(
  link_with: static_library('stubs', stub_sources, stub_headers, dependencies: [messages, grpc]),
  sources: stub_headers,
  dependencies: [messages, grpc, dependency('protobuf')],
)

install_data(
  ['agent.proto', 'approval.proto', 'cloud.proto', 'control.proto', 'launch.proto', 'session.proto', 'spec.proto', 'tool.proto', 'ui.proto'],
  install_dir: get_option('datadir') / 'agentjail' / 'proto',
)
