agentjailctl(1)

# NAME

agentjailctl - see and control what agentjail allows

# SYNOPSIS

*agentjailctl* _command_ [_flags_] [_arguments_]

# DESCRIPTION

It works only outside a sandbox, and starts the daemon if none runs. Listings
take *--json* and *--no-color*. A command that confirms reads the answer from
standard input, or takes *--yes*.

# COMMANDS

@commands

# EXIT STATUS

0 for success, 1 for a failure or a refusal, and 2 for bad usage.

# EXAMPLES

```
agentjailctl audit --verdict deny
agentjailctl why write ~/notes
agentjailctl allow host example.com
```

# SEE ALSO

*agentjail*(1), *agentjail-daemon*(1), and the manual in _/usr/share/doc/agentjail_.
