agentjail-hook(1)

# NAME

agentjail-hook - judge one tool call of a coding agent

# SYNOPSIS

*agentjail-hook* [_flags_] < _event.json_

# DESCRIPTION

It reads one hook event on standard input, and answers with the daemon's verdict in
that agent's format. Any failure denies the call.

*agentjail*(1) sets the hook up for each launch. *agentjailctl install* wires it
into agents that start without agentjail.

# OPTIONS

@flags agentjail-hook

# SEE ALSO

*agentjail*(1), *agentjailctl*(1), and the manual in _/usr/share/doc/agentjail_.
