permish(1)

# NAME

permish - run one command with the permissions that it declares

# SYNOPSIS

*permish* [_flags_] -- _command_...

# DESCRIPTION

With no flag, the command reads the workspace and the system, writes only a fresh
temporary directory, and has no network. A person or an editor can therefore
approve a command line by its flags. Where the machine cannot enforce them,
nothing runs. Inside a sandbox of *agentjail*(1), permish only narrows it.

# OPTIONS

@flags permish

# EXIT STATUS

The command's own. Otherwise 2 for bad usage, 1 if the command cannot be run or set-up
fails, and 127 if nothing can confine here or, with *--full*, the command is not
found.

# EXAMPLES

```
permish -- grep -r TODO .
permish --write --net -- npm install
```

# SEE ALSO

*agentjail*(1), and the manual in _/usr/share/doc/agentjail_.
