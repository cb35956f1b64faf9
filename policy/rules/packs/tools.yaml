# The rules that apply the policy's own lists. Their examples are judged under a policy that
# blocks `^make deploy` and *.blocked.example, lists the MCP server `notes`, and allows the
# skills `team:*`.
rules:
  - id: command_policy/extra-block
    verdict: deny
    summary: Commands that match commands.extra_block
    reason: >-
      The policy blocks this command, by commands.extra_block: {subject}. Do the task without it,
      or ask the user to run it.
    in_containers: true
    match: {action: blocked-command}
    should_match: [cd web && timeout 60 make deploy]
    should_not_match: [echo make deploy]

  - id: web_policy/fetch_blocked
    verdict: deny
    summary: Fetching from a host in web.blocked
    reason: The policy blocks {subject}, by web.blocked. Use another source.
    match: {action: blocked-fetch}
    should_match: [fetch: 'https://a.b.Blocked.example./page']
    should_not_match: [fetch: 'https://example.com/a.blocked.example']

  - id: mcp_policy/blocked
    verdict: deny
    summary: MCP servers in mcp.blocked
    reason: The policy blocks the MCP server {subject}, by mcp.blocked. Ask the user to do this step.
    match: {action: mcp-blocked}
    should_match: [mcp: stripe/refund]
    should_not_match: [mcp: notes/search_stripe]

  - id: mcp_policy/unknown
    verdict: ask
    summary: MCP servers that are not listed; denied once mcp.allowed has any
    reason: >-
      The MCP server {subject} is not listed. Use a listed one, or ask the user to add it with
      `agentjailctl mcp allow`.
    match: [{action: mcp-unlisted}, {action: mcp-not-allowed, verdict: deny}]
    should_match: [mcp: forge/delete_repository]
    should_not_match: [mcp: notes/search]

  - id: mcp_policy/tool_blocked
    verdict: deny
    summary: MCP tools in a server's blocked_tools
    reason: The policy blocks the tool {subject}. Use the server's other tools, or ask the user.
    match: {action: mcp-tool-blocked}
    should_match: [mcp: notes/erase]
    should_not_match: [mcp: notes/search]

  - id: mcp_policy/tool_not_allowed
    verdict: deny
    summary: MCP tools missing from a server's allowed_tools
    reason: The tool {subject} is not in allowed_tools. Use a listed tool, or ask the user to add it.
    match: {action: mcp-tool-not-allowed}
    should_match: [mcp: notes/export]
    should_not_match: [mcp: notes/search, mcp: notes/share]

  - id: mcp_policy/tool_ask
    verdict: ask
    summary: MCP tools in a server's ask_tools
    reason: The policy has the user confirm each use of {subject}.
    match: {action: mcp-tool-ask}
    should_match: [mcp: notes/share]
    should_not_match: [mcp: notes/search]

  - id: skill_policy/blocked
    verdict: deny
    summary: Skills in skills.blocked
    reason: The policy blocks the skill {subject}. Do the task without it.
    match: {action: skill-blocked}
    should_match: [skill: 'team:deploy']
    should_not_match: [skill: 'team:review']

  - id: skill_policy/ask
    verdict: ask
    summary: Skills in skills.ask
    reason: The policy has the user confirm each use of the skill {subject}.
    match: {action: skill-ask}
    should_match: [skill: 'team:mail']
    should_not_match: [skill: 'team:review']

  - id: skill_policy/not_allowed
    verdict: deny
    summary: Skills missing from skills.allowed
    reason: The skill {subject} is not in skills.allowed. Do the task without it, or ask the user.
    match: {action: skill-not-allowed}
    should_match: [skill: 'team:review:deep']
    should_not_match: [skill: 'team:review']
