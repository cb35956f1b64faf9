agentjail-daemon(1)

# NAME

agentjail-daemon - decide and record for a user's sandboxes

# SYNOPSIS

*agentjail-daemon* [*--version*]

# DESCRIPTION

It serves _~/.agentjail_ in the foreground, and needs no root. Any agentjail
command starts it when it is needed. It exits on SIGTERM, on *agentjailctl daemon
stop*, and when that directory is deleted. It ends the running sandboxes first.

To have systemd start it instead, run *agentjailctl install --service*. The daemon
then takes its control socket from the user unit _agentjail.socket_.

# FILES

_~/.agentjail/control.sock_, _~/.agentjail/control.token_
	The control socket, and the token that it demands. No sandbox can reach either.

_~/.agentjail/audit.db_
	The audit log, which *agentjailctl audit* reads.

_~/.agentjail/daemon.log_
	The daemon's own messages.

# SEE ALSO

*agentjail*(1), *agentjailctl*(1), *systemd.socket*(5)
