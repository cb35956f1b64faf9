nghttp2_static = dependency('libnghttp2', static: static_client)
client_rpc = declare_dependency(
  link_with: static_library(
    'client_rpc',
    files('call.cc', 'connect.cc', 'upgrade.cc'),
    dependencies: [base, messages, nghttp2_static],
  ),
  dependencies: [base, messages, nghttp2_static],
)
