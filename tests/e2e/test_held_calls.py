"""A system call that waits for the landlock tier's supervisor gives what it gives outside.

The races here need no luck to pass: they only make a fault likely to show.
"""

import platform
import textwrap

import pytest
from support import tiers
from support.box import bash, python

PRELUDE = """
import ctypes, errno, os, select, signal, socket, subprocess, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def outcome(action, *args):
    try:
        action(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
def raw(name, *args):  # Python would retry after EINTR.
    result = getattr(libc, name)(*args)
    return errno.errorcode[ctypes.get_errno()] if result == -1 else result
"""

restarts = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 restarts calls")


@pytest.fixture
def ubuntu(box):
    return tiers.move_to(box, "ubuntu-abi4")


@pytest.fixture(params=["ubuntu-abi4", "container"])
def each_box(request, box):
    return tiers.move_to(box, request.param)


def script(text, *args):
    return python(PRELUDE + textwrap.dedent(text), *args)


def as_outside(box, argv, **options):
    """Returns the output, which must be the same inside and outside."""
    inside = box.run(["agentjail", "run", "--", *argv], cwd=box.mkdir("in"), **options).ok()
    assert inside == box.run(argv, cwd=box.mkdir("out"), **options).ok()
    return inside


def test_parallel_recursive_mkdir(any_box):
    program = """
        const fs = require("fs").promises;
        const seen = new Set();
        const make = (path) => fs.mkdir(path, {recursive: true}).catch((e) => seen.add(e.code));
        (async () => {
          for (let round = 0; round < 60; round++) {
            await Promise.all([...Array(8).keys()].map((n) => make(`${round}/a/b/c/${n}`)));
          }
          console.log([...seen], (await fs.readdir("59/a/b/c")).length);
        })();
    """
    box = tiers.move_to(any_box, "ubuntu-abi4")
    assert as_outside(box, ["node", "-e", program]) == "[] 8\n"


CHANGES = """
    while True:
        os.mkdir("flicker"); os.rename("flicker", f"gone-{time.monotonic_ns()}")
        os.rename("here", "there"); os.rename("there", "here")
        os.symlink("target", "next"); os.rename("next", "name")
        open("next", "w").close(); os.rename("next", "name")
"""

RACERS = """
    moving = os.open("here", os.O_RDONLY)
    code = os.sys.argv[1]
    changer = subprocess.Popen(["python3", "-c", code]) if code else input("go\\n")[:0]
    seen = set()
    for n in range(300):
        open("file", "w").close()
        for name, action in {
            "mkdir": lambda: os.mkdir(f"flicker/d{n}"),
            "open": lambda: open(f"flicker/f{n}", "w").close(),
            "symlink": lambda: os.symlink("x", f"flicker/s{n}"),
            "link": lambda: os.link("file", f"flicker/l{n}"),
            "rename": lambda: os.rename("file", f"flicker/r{n}"),
        }.items():
            seen |= {(name, outcome(action))} - {(name, "ok"), (name, "ENOENT")}
        for name, action in {
            "in a moving directory": lambda: os.mkdir(str(n), dir_fd=moving),
            "open what is replaced": lambda: open("name", "a").close(),
            "chmod what is replaced": lambda: os.chmod("name", 0o600),
        }.items():
            seen |= {(name, outcome(action))} - {(name, "ok")}
    print(sorted(seen), len(os.listdir(moving)), not changer or changer.poll() is None)
    changer and changer.kill()
"""


@pytest.mark.parametrize("changer", ["inside", "outside"])
def test_a_path_that_changes_meanwhile_gives_the_kernels_errors(ubuntu, changer):
    ubuntu.sh("mkdir here; touch name target").ok()
    changes = script(CHANGES)[2]
    argv = script(RACERS, changes if changer == "inside" else "")
    racers = ubuntu.spawn(["agentjail", "run", "--", *argv])
    if changer == "outside":
        assert racers.stdout.readline() == "go\n"
        ubuntu.spawn(python(changes))
    out, err = racers.communicate("x\n", 90)
    assert out == "[] 300 True\n", err


def test_odd_paths_lead_where_they_do_outside(ubuntu):
    argv = script(
        """
        def write(path):
            with open(path, "w") as file:
                file.write("text")
        os.makedirs("a/b"); write("file"); os.symlink("a/b", "link"); os.symlink("loop", "loop")
        os.symlink("new", "dangling")
        fthread = os.open("a", os.O_RDONLY)
        for path in ["", ".", "a/..", "link/../c", "link/", "file/", "file/x", "file/.", "none/x",
                     "none/../y", "none/.", "loop", "loop/x", "dangling", "dangling/", "z" * 300,
                     "a//b///d//", f"/dev/fd/{fthread}/e", "/proc/self/cwd/f", "/dev/fd/99/g"]:
            actions = [(os.chmod, 0o755), (os.mkdir,), (os.rmdir,), (write,), (os.listdir,),
                       (os.link, "copy"), (os.utime,)]
            print(path[:20], *(outcome(action, path, *rest) for action, *rest in actions))
            outcome(os.unlink, "copy")
        print(subprocess.getoutput("find . | sort"))

        removed = os.open("removed", os.O_RDWR | os.O_CREAT); os.unlink("removed")
        write(f"/dev/fd/{removed}"); os.chmod(f"/dev/fd/{removed}", 0o600)
        print(os.read(removed, 9), oct(os.fstat(removed).st_mode))

        for _ in range(20):  # Deeper than PATH_MAX.
            os.mkdir("d" * 250); os.chdir("d" * 250)
        write("deep"); os.rename("deep", "deeper"); os.chmod("deeper", 0o600); print(os.listdir())
        os.fchdir(fthread); subprocess.run(["rm", "-r", "../" + "d" * 250], check=True)
        os.mkdir("gone"); os.chdir("gone"); os.rmdir("../gone")
        print(outcome(os.mkdir, "x"), outcome(os.mkdir, "../x"), os.listdir())
        """
    )
    assert "b'text' 0o100600\n['deeper']\nENOENT ok []\n" in as_outside(ubuntu, argv)


@pytest.mark.parametrize(
    "attempt",
    [
        "exec 3<~/.gitconfig; echo x >>/dev/fd/3",
        "exec 3<.git/config; chmod 777 /dev/fd/3",
        "exec 3<.git; echo x >/dev/fd/3/hooks/pre-commit",
        "ln -sfn .git/hooks link; echo x >link/../hooks/pre-commit",
    ],
)
def test_a_link_leads_past_no_rule(ubuntu, attempt):
    ubuntu.refused(attempt)


@restarts
def test_a_glob_in_dash_matches_while_children_end(each_box):
    program = """
        touch a b
        for round in $(seq 10); do
            for child in 1 2 3 4 5 6 7 8; do sleep 0.00$child & done
            for again in $(seq 300); do set -- *; echo "$*"; done
        done | sort -u
    """
    assert as_outside(each_box, ["dash", "-c", program]) == "a b\n"


UNDER_SIGNALS = """
    signal.signal(signal.SIGALRM, lambda *_: None)
    server = socket.create_server(("127.0.0.1", 0))
    results = set()
    def work():
        for _ in range(150):
            file = raw("open", b"f", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400)
            client = raw("socket", socket.AF_INET, socket.SOCK_STREAM, 0)
            results.update([
                raw("close", file), raw("mkdir", b"d", 0o755), raw("rename", b"f", b"d/f"),
                raw("chmod", b"d/f", 0o600), raw("link", b"d/f", b"l"), raw("unlink", b"l"),
                raw("symlink", b"f", b"l"), raw("unlink", b"l"), raw("unlink", b"d/f"),
                raw("rmdir", b"d"), raw("listen", server.fileno(), 200),
                raw("kill", os.getpid(), 0), raw("close", client)])
    thread = threading.Thread(target=work)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    work()
    thread.start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    thread.join()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    print(results, os.listdir(), len(os.listdir("/proc/self/fd")))
"""


@restarts
def test_a_signal_fails_no_held_call(each_box):
    assert as_outside(each_box, script(UNDER_SIGNALS)).startswith("{0} []")


SIGNALLED_MIDWAY = """
    import fcntl
    signal.signal(signal.SIGIO, lambda *_: None); signal.siginterrupt(signal.SIGIO, False)
    events = fcntl.DN_CREATE | fcntl.DN_DELETE | fcntl.DN_MULTISHOT
    fcntl.fcntl(os.open(".", os.O_RDONLY), fcntl.F_NOTIFY, events)  # Each change sends a signal.
    results = []
    for n in range(200):
        file = raw("open", b"f%d" % n, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400)
        results += [raw("close", file), raw("mkdir", b"d%d" % n, 0o755)]
        results += [raw("rmdir", b"d%d" % n), raw("unlink", b"f%d" % n)]
    print(len(results) - results.count(0))
"""


@pytest.mark.parametrize("version", [[], ["setarch", "--uname-2.6"]])  # Old ones need more care.
def test_a_restarted_call_is_carried_out_once(ubuntu, version):
    argv = [*version, "agentjail", "run", "--", *script(SIGNALLED_MIDWAY)]
    assert ubuntu.run(argv).ok() == "0\n"


def test_a_kernel_that_interrupts_a_running_call_gets_its_first_result(box, monkeypatch):
    monkeypatch.setitem(tiers.HOSTS, "5.15", tiers.LesserHost("landlock", "namespaces,killable", 1))
    repeated = tiers.move_to(box, "5.15").run(["agentjail", "run", "--", *script(SIGNALLED_MIDWAY)])
    assert int(repeated.ok()) < 200  # Of 800. Such a kernel can still drop an answer unseen.


def test_listen_is_not_held_when_nothing_is_published(box):
    box.policy("network: {publish: []}")
    assert as_outside(box, script(UNDER_SIGNALS)).startswith("{0} []")


@restarts
@pytest.mark.parametrize("handler", ["interrupting", "restarting"])
def test_a_signal_ends_a_call_that_really_waits(ubuntu, handler):
    argv = script(
        """
        os.mkfifo("fifo")
        server = socket.socket(socket.AF_UNIX); server.bind("full"); server.listen(0)
        first, second = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        first.connect("full")
        heard, told = os.pipe2(0); os.set_blocking(told, False); signal.set_wakeup_fd(told)
        signal.signal(signal.SIGALRM, lambda *_: None)
        interrupts = os.sys.argv[1] == "interrupting"
        signal.siginterrupt(signal.SIGALRM, interrupts)
        for wait, release in [
            (("open", b"fifo", os.O_WRONLY), lambda: os.open("fifo", os.O_RDONLY)),
            (("open", b"fifo", os.O_RDONLY), lambda: os.open("fifo", os.O_WRONLY)),
            (("connect", second.fileno(), b"\\1\\0full", 6), server.accept),
        ]:
            if (child := 0 if interrupts else os.fork() or None) is None:
                for _ in range(3):  # The handler runs although the call goes on.
                    os.read(heard, 99)
                release(); os._exit(0)
            signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
            result = raw(*wait)
            signal.setitimer(signal.ITIMER_REAL, 0)
            print(result if isinstance(result, str) else "ok")
            if child:
                os.wait(); wait[0] == "open" and os.close(result)
        """,
        handler,
    )
    assert set(as_outside(ubuntu, argv).split()) == {"EINTR" if handler[0] == "i" else "ok"}


@restarts
def test_an_ignored_signal_disturbs_no_call(ubuntu):
    argv = script(
        """
        reader, writer = os.pipe()
        def disturbed(call, then):
            if os.fork() == 0:
                for _ in range(5):
                    time.sleep(0.02); os.kill(os.getppid(), signal.SIGWINCH)
                then(); os._exit(0)
            print(call(), flush=True)
            os.wait()
        data = os.urandom(300_000)
        disturbed(lambda: os.write(writer, data),
                  lambda: print(os.close(writer) or open(reader, "rb").read(len(data)) == data))
        watch = select.epoll(); watch.register(reader, select.EPOLLIN)
        disturbed(lambda: raw("epoll_wait", watch.fileno(), bytes(16), 1, -1),
                  lambda: os.write(writer, b"x"))
        """
    )
    result = ubuntu.run(["agentjail", "run", "--", *argv]).ok()
    assert sorted(result.replace("True", "True\n").split()) == ["1", "300000", "True"]


@restarts
def test_debuggers_and_job_control_work_on_a_process_with_a_handler(ubuntu):
    ubuntu.write(
        "leak.c",
        """
        #include <signal.h>
        #include <stdlib.h>
        void handle(int number) {}
        int main() {
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, 0);
            return !malloc(77);
        }
        """,
    )
    stop = """
        if (child := os.fork()) == 0:
            os.kill(os.getpid(), signal.SIGSTOP); os._exit(7)
        print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]))
        os.kill(child, signal.SIGCONT); print(os.WEXITSTATUS(os.wait()[1]))
    """
    steps = """
        cc -fsanitize=address -o leak ../leak.c; ./leak 2>&1 | grep -o 'leak of 77'
        strace -f -e trace=mkdir dash -c 'mkdir made & wait' 2>&1 | grep -o 'mkdir("made'
        gdb -batch -ex run /bin/false 2>&1 | grep -o 'with code 01'
        grep TracerPid /proc/self/status; "$@"
    """
    assert as_outside(ubuntu, bash(steps, *script(stop))).endswith("TracerPid:\t0\nTrue\n7\n")


@pytest.mark.slow
def test_doctest_sees_no_debugger(ubuntu):
    ubuntu.write(
        "cases.cc",
        """
        #define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
        #include <doctest/doctest.h>
        TEST_CASE("first") { CHECK(1 == 2); }
        TEST_CASE("second") { CHECK(3 == 4); }
        """,
    )
    ubuntu.sh("c++ -o cases cases.cc").ok()
    assert "2 failed" in as_outside(ubuntu, bash("../cases || echo $?"))


def test_a_pidfd_signals_the_sandboxs_own_processes_only(ubuntu):
    other = ubuntu.spawn(["sleep", "100"])
    argv = script(
        """
        child = subprocess.Popen(["sleep", "100"]); own = os.pidfd_open(child.pid)
        for target in (own, os.pidfd_open(int(os.sys.argv[1])), 0):
            print(outcome(signal.pidfd_send_signal, target, signal.SIGTERM))
        print(child.wait(), outcome(signal.pidfd_send_signal, own, 0))
        """,
        other.pid,
    )
    assert ubuntu.run(["agentjail", "run", "--", *argv]).ok() == "ok\nEPERM\nEBADF\n-15 ESRCH\n"
    assert other.poll() is None


CONNECTS = """
    def attempt(family, address):
        client = socket.socket(family); client.setblocking(False)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        watch = select.epoll(); watch.register(client, select.EPOLLOUT)  # First, as Asio does.
        name = lambda code: errno.errorcode.get(code, code)
        print(name(client.connect_ex(address)), [events for _, events in watch.poll(30)], end=" ")
        print(name(code := client.connect_ex(address)), end=" ")
        print(code or name(client.connect_ex(address)), end=" ")
        print(client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        return client
    for family, host in [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]:
        with socket.create_server((host, 0), family=family) as server:
            address = server.getsockname()
            attempt(family, address)
        attempt(family, address)
    server = socket.create_server("own", family=socket.AF_UNIX)
    attempt(socket.AF_UNIX, "own")
    client = attempt(socket.AF_INET, (os.sys.argv[1], 80))
    client.setblocking(True)
    client.sendall(b"GET / HTTP/1.0\\r\\nHost: far.example.test\\r\\n\\r\\n")
    print(client.makefile().read().splitlines()[-1])
"""


def test_a_connect_that_must_not_wait_is_in_progress(each_box, hosts):
    hosts.http()
    each_box.policy(f"network: {{extra_hosts: [{hosts.name('far.example.test')}]}}")
    lines = as_outside(each_box, script(CONNECTS, "far.example.test")).splitlines()
    assert lines[0] == "EINPROGRESS [4] 0 EISCONN 1" and "ECONNREFUSED" in lines[1]
    assert lines[-1] == "hello from far.example.test"


def test_the_stated_differences(ubuntu):
    argv = script(
        """
        print(outcome(os.open, ".", os.O_TMPFILE | os.O_WRONLY))
        print(outcome(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW, 15))  # Device events.
        server = socket.create_server("own", family=socket.AF_UNIX)
        client = socket.socket(socket.AF_UNIX); client.connect("own")
        peer = server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
        print(peer == os.getppid(), f"TracerPid:\\t{peer}" in open("/proc/self/status").read())
        """
    )
    traced = platform.machine() == "x86_64"
    wanted = f"ENOTSUP\nEPROTONOSUPPORT\nTrue {traced}\n"
    assert ubuntu.run(["agentjail", "run", "--", *argv]).ok() == wanted


def test_a_connection_ends_while_another_call_waits(each_box):
    argv = script(
        """
        server = socket.create_server(("127.0.0.1", 0)); client = socket.socket()
        os.mkfifo("fifo")
        threading.Thread(target=open, args=("fifo", "w"), daemon=True).start()
        time.sleep(0.2)
        client.connect(server.getsockname()); client.close()
        print(server.accept()[0].recv(1))
        """
    )
    assert as_outside(each_box, argv) == "b''\n"


def test_a_closed_socket_frees_its_port(each_box):
    argv = script(
        """
        for _ in range(20):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0)); address = probe.getsockname()
            with socket.socket() as user:
                print(outcome(user.bind, address))
        """
    )
    assert as_outside(each_box, argv) == "ok\n" * 20
