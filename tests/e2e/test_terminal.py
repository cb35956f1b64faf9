"""Terminals, signals and exits are as they would be without a sandbox."""

import os
import signal

import pytest
from support.box import bash, python, wait_until
from support.terminal import Terminal


@pytest.fixture(params=["shield", "permish", "nested"])
def wrapper(request):
    shield, permish = ["agentjail-shield", "--"], ["permish", "--quiet", "--write", "--"]
    return {"shield": shield, "permish": permish, "nested": shield + permish}[request.param]


# Real-time signals queue, and a later one arrives after any earlier duplicate.
COUNT_SIGNALS = """
    import os, signal, sys
    wanted = [int(sys.argv[1]), signal.SIGRTMAX]
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print("ready")
    while signal.sigwait(wanted) != signal.SIGRTMAX:
        print("got it")
    print("end")
"""


def test_foreground_keys_and_resize(box, wrapper):
    script = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        print("foreground", os.tcgetpgrp(0) == os.getpgrp(), os.path.exists(os.ttyname(0)))
        print("read", input())
        signal.sigwait([signal.SIGWINCH])
        print("size", *os.get_terminal_size())
    """
    with Terminal(box, [*wrapper, *python(script)]) as terminal:
        terminal.expect("foreground True True")
        terminal.send("keys\n")
        terminal.expect("read keys")
        terminal.resize(40, 132)
        terminal.expect("size 132 40")


def test_ctrl_c_arrives_once(box, wrapper):
    with Terminal(box, [*wrapper, *python(COUNT_SIGNALS, int(signal.SIGINT))]) as terminal:
        terminal.expect("ready")
        terminal.send("\x03")
        terminal.expect("got it")
        terminal.process.send_signal(signal.SIGRTMAX)
        assert "got it" not in terminal.expect("end")
        assert terminal.process.wait() == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_to_the_process_or_its_group_arrives_once(box, wrapper, send):
    process = box.spawn([*wrapper, *python(COUNT_SIGNALS, int(signal.SIGRTMIN))])
    assert process.stdout.readline() == "ready\n"
    send(process.pid, signal.SIGRTMIN)
    process.send_signal(signal.SIGRTMAX)
    assert process.stdout.read() == "got it\nend\n"


def test_the_network_outlasts_ctrl_c(box, hosts):
    hosts.http()
    box.policy(f"network:\n  allowed_hosts: [{hosts.name('api.example.test')}]\n")
    script = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("ready")
        signal.sigwait([signal.SIGINT])
        os.system("curl -sS api.example.test")
    """
    with Terminal(box, ["agentjail-shield", "--", *python(script)]) as terminal:
        terminal.expect("ready")
        terminal.send("\x03")
        terminal.expect("hello from api.example.test")


def test_job_control(box, wrapper):
    box.env["PS1"] = "prompt> "
    with Terminal(box, ["bash", "--norc", "-i"]) as terminal:
        terminal.send(" ".join(wrapper) + " sh -c 'echo $((6 * 7)); read line; echo got-$line'\n")
        terminal.expect("42")
        terminal.send("\x1a")
        terminal.expect("Stopped")
        terminal.send("fg\n")
        terminal.expect("read line")
        terminal.send("more\n")
        terminal.expect("got-more")


def test_the_terminal_comes_back_after_an_interactive_shell(box, wrapper):
    script = '"$@" bash --norc -ic "sleep 0; exit 0"; echo asking; read -r line; echo "got $line"'
    with Terminal(box, bash(script, *wrapper)) as terminal:
        terminal.expect("asking")
        terminal.send("more\n")
        terminal.expect("got more")


def test_death_by_signal_is_passed_on(box, wrapper):
    assert box.run([*wrapper, *bash("kill -USR1 $$")]).status == -signal.SIGUSR1


@pytest.mark.parametrize("ending", ["exit", signal.SIGTERM, signal.SIGKILL])
def test_no_descendant_is_left_and_pipes_close(box, wrapper, ending):
    script = "setsid unshare -U sleep 600 & sleep 600 & echo ready; read -r _"
    process = box.spawn([*wrapper, *bash(script)])
    assert process.stdout.readline() == "ready\n"
    if ending != "exit":
        process.send_signal(ending)
    # Both sleepers hold the pipes, which therefore close only when they are gone.
    assert process.communicate("\n" if ending == "exit" else None, 30)[0] == ""
    wait_until(lambda: not box.status()["sandboxes"])


def test_keystrokes_cannot_be_pushed(box, wrapper):
    script = """
        import fcntl, termios
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
            print("pushed.")
        except OSError as error:
            print(f"refused {error.errno}.")
    """
    with Terminal(box, python(script)) as terminal:
        if "pushed" not in terminal.expect("."):
            pytest.skip("this kernel refuses TIOCSTI to everyone")
    with Terminal(box, [*wrapper, *python(script)]) as terminal:
        terminal.expect("refused 1.")


def test_other_terminals_are_out_of_reach(box):
    with Terminal(box, ["sleep", "60"]) as other:
        box.refused('echo hello > "$1"', other.name)


def test_reports_reach_the_terminal_at_exit(box):
    with Terminal(box, ["agentjail-shield", "--", "touch", ".mcp.json"]) as terminal:
        terminal.expect(".mcp.json appeared while the sandbox ran")
