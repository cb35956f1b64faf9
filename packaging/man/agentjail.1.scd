agentjail(1)

# NAME

agentjail, agentjail-shield, agentjail-netproxy, agentjail-browser - run a coding agent in a sandbox

# SYNOPSIS

*agentjail* claude|codex|copilot|gemini|cursor [_flags_] [_agent arguments_]

*agentjail run* [_flags_] -- _command_...

*agentjail-shield* [_flags_] -- _command_...

*agentjail bypass* --reason _text_ -- _command_...

*agentjail statusline*

# DESCRIPTION

The agent or command works in the current project as usual, but cannot read your
keys, change the rest of the machine, or reach a host that you did not allow. The
limits hold for every child process. Each of an agent's tool calls is also judged
by *agentjail-hook*(1).

*agentjail-shield* is *agentjail run*. *agentjail statusline* says whether it is
confined. Any other command, such as *agentjail doctor*, goes to
*agentjailctl*(1). *agentjail-browser* stands in for your browser inside a
sandbox.

# OPTIONS

@flags agentjail run

# BYPASS

From inside a sandbox, *agentjail bypass* asks you to let one command run outside.
Answer with *agentjailctl approve* or *agentjailctl reject*.

@flags agentjail bypass

# AGENTJAIL-NETPROXY

Deprecated. It serves a CONNECT proxy that enforces the host allowlist.

@flags agentjail-netproxy

# EXIT STATUS

The command's own. Otherwise 1 if the sandbox could not be set up, 2 for bad usage
(64 from *agentjail-shield*), 126 if the command cannot be run, and 127 if it is
not found.

# ENVIRONMENT

*AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED*
	If 1, the command runs unconfined, with a warning, when set-up fails or
	nothing can confine it. Otherwise that is refused, or asked on a terminal.

*AGENTJAIL_NETWORK\_*_KEY_
	Sets that network key of the policy. The launch names each that loosens it.

# FILES

_~/.agentjail/policy.yaml_
	Your policy. Without it, the built-in defaults hold.

_.agentjail/policy.yaml_
	A project's policy. It may tighten freely, and loosens only after
	*agentjailctl trust*.

_/etc/agentjail/managed.yaml_
	The administrator's policy, which no other lowers.

# SEE ALSO

*agentjailctl*(1), *agentjail-daemon*(1), *agentjail-hook*(1), *permish*(1), and the
manual in _/usr/share/doc/agentjail_.
