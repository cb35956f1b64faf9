# Off until `agentjailctl policy enable` names them: they refuse ordinary work too.
rules:
  - id: library/no-shell-eval/eval
    verdict: deny
    opt_in: true
    summary: Any use of eval
    reason: &write_it_out The policy forbids running computed shell code. Write the commands out.
    match: {action: eval}
    should_match: [eval "$(tool init)"]
    should_not_match: [node --eval 1]

  - id: library/no-shell-eval/bash-c
    verdict: deny
    opt_in: true
    summary: bash -c with an expansion
    reason: *write_it_out
    match: {command: bash -c, subject: &expansion '[$`\x01\x02]'}
    should_match: [bash -c "$CMD"]
    should_not_match: [bash -c make]

  - id: library/no-shell-eval/sh-c
    verdict: deny
    opt_in: true
    summary: sh -c with an expansion
    reason: *write_it_out
    match: {command: sh|dash|zsh -c, subject: *expansion}
    should_match: [sh -c "$CMD"]
    should_not_match: [sh -c make]

  - id: library/no-shell-eval/source-stdin
    verdict: deny
    opt_in: true
    summary: Sourcing standard input
    reason: *write_it_out
    match: source|. /dev/stdin|/dev/fd/0
    should_match: [tool init | source /dev/stdin]
    should_not_match: [source .venv/bin/activate]

  - id: library/no-shell-eval/proc-subst
    verdict: deny
    opt_in: true
    summary: Running a process substitution
    reason: *write_it_out
    match: source|.|sh|bash|zsh /dev/fd/??*
    should_match: [source <(tool init)]
    should_not_match: [diff <(ls a) <(ls b)]

  - id: command_policy/confirm-curl-download
    verdict: ask
    opt_in: true
    summary: curl -O outside /tmp
    reason: This saves a download as {subject}. Save it beneath /tmp, or name it with -o.
    match: {action: write, command: curl -O|--remote-name*, not_in: temporary}
    should_match: [curl -O https://example.com/tool.zip]
    should_not_match: [cd /tmp && curl -O https://example.com/tool.zip]
