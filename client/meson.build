subdir('rpc')

agentjail_sources = []
subdir('hook')
subdir('launcher')
subdir('permish')

subdir('ctl')
