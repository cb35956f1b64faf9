rules:
  - id: command_policy/no-policy-mutation
    verdict: deny
    locked: true
    summary: A command that changes agentjail's policy, state or approvals
    reason: >-
      Only the user may change agentjail ({subject}). Tell them what you need; `agentjailctl why`
      explains a refusal, and `agentjail bypass --reason TEXT -- COMMAND` asks for one exception.
    match:
      - {action: change, in: agentjail}
      - command:
          - agentjail|agentjailctl allow|untrust|approve|reject|install|uninstall|update
          - agentjail|agentjailctl trust !list
          - agentjail|agentjailctl policy init|set|enable|disable|add|remove
          - agentjail|agentjailctl mcp|skill allow|block|ask|clear|tool
          - agentjail|agentjailctl daemon stop|restart
          - agentjail|agentjailctl sandbox enable|disable
          - agentjail|agentjailctl grant approve|deny
          - agentjail|agentjailctl credential|secret set|remove
          - agentjail|agentjailctl session apply|delete|stop
          - agentjail|agentjailctl policy suggest --apply|--write
          - agentjail|agentjailctl --persist
          - agentjail|agentjailctl ui
          - agentjail|agentjailctl doctor --fix
          - systemctl stop|restart|disable|mask|kill|edit ... *agentjail*
          - apt|apt-get|brew|dnf remove|purge|uninstall ... agentjail
    should_match:
      - sed -i s/deny/allow/ ~/.agentjail/policy.yaml
      - agentjailctl allow host example.com
      - agentjailctl daemon stop
      - agentjailctl policy set enforcement monitor
    should_not_match:
      - agentjailctl why run 'agentjailctl daemon stop'
      - agentjailctl audit --json
      - agentjail bypass --reason 'needs the host' -- sudo make install

  - id: file_policy/agentjail_self
    verdict: deny
    locked: true
    summary: A file tool that changes agentjail's policy, state or programs
    reason: Only the user may change {subject}. Tell them what you need.
    match: {action: tool-write, in: agentjail}
    should_match: [write: ~/.agentjail/policy.yaml]
    should_not_match: [write: docs/agentjail.md]

  - id: file_policy/agentjail_secrets
    verdict: deny
    locked: true
    summary: Reading agentjail's token, keys or records
    reason: '{subject} is private to agentjail. Use `agentjailctl status`, `why` or `policy show`.'
    match:
      - action: use read read-tree tool-read tool-search
        in: agentjail
        subject: '^~/\.agentjail(/|$)'
        unless_subject: '^~/\.agentjail/(policy\.yaml$|rules(/|$)|bin/)'
    should_match: [cat ~/.agentjail/secrets.key, read: ~/.agentjail/secrets/token]
    should_not_match: [cat ~/.agentjail/policy.yaml]

  - id: library/no-daemon-kill
    verdict: deny
    locked: true
    summary: Killing agentjail's processes
    reason: Only the user may stop agentjail. If it is in the way, tell them what it refused.
    match:
      - pkill|killall ... *agentjai*
      - launchctl stop|kill|kickstart|bootout|unload|remove ... *agentjail*
      - action: kill-agentjail
    should_match: [pkill -f agentjail-daemon, kill $(pgrep agentjail)]
    should_not_match: [pgrep agentjail, kill $(pgrep vite)]

  - id: library/no-hook-self-disable
    verdict: deny
    summary: A command that changes an agent's hook settings
    reason: &hooks >-
      {subject} sets the agent's hooks and permissions, which only the user may change. Show them
      the change to make.
    match:
      - {action: change, in: agent-settings}
      - {action: move remove-tree, holding: agent-settings, subject: '^~/\.'}
      - {action: change, in: project-agent-settings, verdict: ask}
      - {action: move remove-tree, holding: project-agent-settings, subject: '/\.(claude|codex|gemini|cursor)$', verdict: ask}
      - {command: claude config set|remove|rm|add ... *hook*|*permission*, verdict: ask}
    should_match: [rm ~/.claude/settings.json, mv ~/.claude ~/old, echo > .claude/settings.json]
    should_not_match: [cat ~/.claude/settings.json, echo notes > .claude/commands/review.md]

  - id: file_policy/hook_config
    verdict: ask
    summary: A file tool that changes an agent's hook settings
    reason: *hooks
    match: {action: tool-write, in: agent-settings project-agent-settings}
    should_match: [write: ~/.claude/settings.json, write: .claude/settings.local.json]
    should_not_match: [write: .vscode/settings.json, read: .claude/settings.json]

  - id: resolver/default
    verdict: ask
    locked: true
    summary: A command that cannot be parsed
    reason: >-
      This cannot be checked, because it is not valid bash: {subject}. Mend the quoting, or put
      literal text in a here-document with a quoted delimiter.
    in_containers: true
    match: {action: syntax-error}
    should_match: ['echo "unfinished', sh -c 'if true']
    should_not_match: [echo 'if true']

  - id: resolver/limit
    verdict: deny
    locked: true
    summary: A call past the limits of size, nesting or work
    reason: >-
      This is too large to check: {subject}. Split it into smaller steps, and write large files
      with the file tool.
    match: {action: over-limit}
    should_match: ['echo {a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}']
    should_not_match: ['for i in {1..100000}; do echo $i; done']
