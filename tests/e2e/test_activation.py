"""Socket activation, through systemd-socket-activate."""

import os
import shutil
import signal

import pytest
from support import daemon
from support.box import is_alive, wait_until
from support.control import FORCE_PUSH, LiveSandbox

STATE = "~/.agentjail"
# systemd-socket-activate becomes its command. As systemd does, this one keeps the socket, and has
# the service started again for the first connection after it has ended.
MANAGER = """
    export LISTEN_FDS=1
    while :; do
        sh -c 'LISTEN_PID=$$ exec systemd-socket-activate -E HOME "$0"' "$0"
        echo $? >>"$HOME/../exits"
    done
"""


class Manager:
    def __init__(self, box, programs=None):
        self.box = box
        box.mkdir(STATE).chmod(0o700)
        self.socket = box.path(f"{STATE}/control.sock")
        program = (programs or box.programs) / "agentjail-daemon"
        argv = ["systemd-socket-activate", "-l", self.socket, "-E", "HOME", "sh", "-c", MANAGER]
        self.process = box.spawn([*argv, program])
        assert self.process.stderr.readline().startswith("Listening on")
        self.inode = self.socket.stat().st_ino

    def exits(self):
        file = self.box.root / "exits"
        return file.read_text().split() if file.exists() else []

    def runs(self, server):
        """Whether that serving process is the service's, on the manager's own socket."""
        started = daemon.parent_of(daemon.parent_of(server)) == self.process.pid
        return started and self.socket.stat().st_ino == self.inode


def test_the_first_clients_start_the_service_and_wait_for_its_token(any_box):
    box, manager = any_box, Manager(any_box)
    assert box.ctl("daemon", "status").status == 1
    assert not box.path(f"{STATE}/daemon.lock").exists()
    clients = [box.spawn(["agentjail", "run", "--", "env"]) for _ in range(4)]
    clients += [box.spawn(["agentjailctl", "status"]) for _ in range(2)]
    for client in clients:
        out, err = client.communicate(timeout=90)
        assert client.returncode == 0 and "LISTEN_" not in out, err
    assert manager.runs(daemon.serving_pid(box)) and manager.exits() == []


@pytest.mark.parametrize("token", ["0" * 64 + "\n", "", "\0" * 65])
def test_what_a_crash_left_at_the_last_login_is_replaced(box, token):
    server = daemon.serving_pid(box)
    keeper = daemon.parent_of(server)
    os.kill(keeper, signal.SIGSTOP)
    os.kill(server, signal.SIGSTOP)
    daemon.kill(keeper)
    daemon.kill(server)
    os.utime(box.write(f"{STATE}/control.token", token, 0o600), (0, 0))
    manager = Manager(box)
    assert box.shield("echo ran").ok() == "ran\n"
    assert manager.runs(daemon.serving_pid(box))
    assert box.read(f"{STATE}/control.token") != token


def test_after_a_stop_or_a_crash_the_next_command_starts_the_service_again(box):
    manager = Manager(box)
    first = daemon.serving_pid(box)
    box.ctl("daemon", "stop").ok()
    wait_until(lambda: manager.exits() == ["0"], "the service to end")
    assert box.ctl("daemon", "status").status == 1
    assert not box.path(f"{STATE}/handover.sock").exists()

    assert box.shield("echo ran").ok() == "ran\n"
    second = daemon.serving_pid(box)
    assert second != first and manager.runs(second)
    keeper = daemon.parent_of(second)
    os.kill(keeper, signal.SIGSTOP)
    daemon.kill(second)
    daemon.kill(keeper)
    assert box.shield("echo ran").ok() == "ran\n"
    assert manager.runs(daemon.serving_pid(box))


def test_a_restart_and_an_upgrade_keep_the_service_and_its_sandboxes(box):
    programs = shutil.copytree(box.programs, box.root / "installed", symlinks=True)
    box.env["PATH"] = f"{programs}:{box.env['PATH']}"
    manager, live = Manager(box, programs), LiveSandbox(box)
    servers = [daemon.serving_pid(box)]
    box.ctl("daemon", "restart").ok()
    servers.append(daemon.serving_pid(box))
    newer = shutil.copy(programs / "agentjail-daemon", programs / "newer")
    os.rename(newer, programs / "agentjail-daemon")
    assert "handing over" in box.ctl("status").err
    servers.append(daemon.serving_pid(box))
    assert len(set(servers)) == 3 and manager.runs(servers[-1]) and manager.exits() == []
    assert live.hook_denies(FORCE_PUSH) and not live.hook_denies("ls")


def test_a_daemon_that_a_client_started_earlier_keeps_its_sandboxes_and_then_gives_way(box):
    live, own = LiveSandbox(box), daemon.serving_pid(box)
    keeper = daemon.parent_of(own)
    manager = Manager(box)
    assert daemon.serving_pid(box) == own
    box.ctl("daemon", "restart").ok()
    assert daemon.parent_of(daemon.serving_pid(box)) == keeper
    assert not live.hook_denies("ls") and manager.exits() == []

    live.process.communicate("", 90)
    wait_until(lambda: not box.status()["sandboxes"], "the sandbox to end")
    box.ctl("daemon", "stop").ok()
    wait_until(lambda: manager.exits() == ["0"] and not is_alive(keeper), "the service to end")
    assert manager.runs(daemon.serving_pid(box))


def test_a_daemon_that_is_started_by_hand_leaves_the_socket_to_the_service(box):
    manager = Manager(box)
    result = box.run(["agentjail-daemon"])
    assert result.status == 1 and "service manager listens" in result.err
    assert manager.runs(daemon.serving_pid(box))


def test_a_socket_in_the_wrong_place_is_refused(box):
    path = box.root / "other.sock"
    argv = ["systemd-socket-activate", "-l", path, "-E", "HOME", box.programs / "agentjail-daemon"]
    service = box.spawn(argv)
    assert service.stderr.readline().startswith("Listening on")
    box.sh("curl -s --unix-socket $1 http://localhost/", path)
    assert service.wait(90) == 1 and "install --service" in service.stderr.read()


def test_a_service_that_cannot_start_leaves_the_client_its_own_daemon(box):
    box.mkdir(STATE).chmod(0o700)
    service = box.spawn(
        ["systemd-socket-activate", "-l", box.path(f"{STATE}/control.sock"), "false"]
    )
    assert service.stderr.readline().startswith("Listening on")
    assert box.shield("echo ran").ok() == "ran\n"
