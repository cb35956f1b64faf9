sources = files('secrets_test.cc')
uses = []
