daemon_sources += files(
  'access.cc',
  'activity.cc',
  'api.cc',
  'audit_index.cc',
  'http_server.cc',
  'parameters.cc',
  'row_search.cc',
  'service.cc',
  'session_views.cc',
  'site.cc',
)

page = []
foreach name : [
  'api.js',
  'approvals.js',
  'changes.js',
  'charts.js',
  'dom.js',
  'events.js',
  'feed.js',
  'format.js',
  'icon.svg',
  'index.html',
  'inspector.js',
  'keys.js',
  'link.js',
  'main.js',
  'route.js',
  'rows.js',
  'sandboxes.js',
  'style.css',
  'theme.js',
  'timeline.js',
]
  page += files('page' / name)
endforeach
daemon_sources += custom_target(
  input: page,
  output: 'page_files.cc',
  command: [find_program('embed_page.py'), '@OUTPUT@', '@INPUT@'],
)
