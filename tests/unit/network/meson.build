sources = files()
uses = []
