sources = files('agent_doors_test.cc', 'shared_state_test.cc')
uses = [daemon]
