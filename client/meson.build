subdir('rpc')

agentjail_sources = []
subdir('browser')
subdir('hook')
subdir('launcher')
subdir('netproxy')
subdir('permish')

subdir('ctl')
