sources = files(
  'explain_test.cc',
  'json_text_test.cc',
  'merge_state_test.cc',
  'merge_test.cc',
  'profile_test.cc',
)
uses = []
