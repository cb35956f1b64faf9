sources = files('broker_test.cc', 'maven_test.cc', 'requests_test.cc', 'secrets_test.cc', 'web_test.cc')
uses = [daemon]
