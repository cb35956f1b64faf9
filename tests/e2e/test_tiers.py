"""The landlock tier, which serves hosts without user namespaces. test_workbench.py scores it."""

import socket

import pytest
from support import tiers
from support.agents import NAMES, Model, run_agent, set_up
from support.box import bash, python
from support.control import ctl_json
from support.hosts import OTHER_PUBLIC, PUBLIC
from support.web import TOKEN, recorded

pytest_plugins = ["support.web"]

WITHOUT_NAMESPACES = ["container", "container-abi2", "ubuntu-abi4", "sysctl-abi6"]


@pytest.fixture(
    params=[
        *WITHOUT_NAMESPACES[1:3],
        *(pytest.param(host, marks=pytest.mark.slow) for host in WITHOUT_NAMESPACES[::3]),
    ]
)
def each_box(request, box):
    return tiers.move_to(box, request.param)


@pytest.fixture
def contained(box):
    return tiers.move_to(box, "container")


def test_it_says_in_one_line_what_it_lost_and_how_to_get_it_back(each_box):
    result = each_box.shield("echo ran")
    lines = [line for line in result.err.splitlines() if "AGENTJAIL_MAX_LANDLOCK_ABI" not in line]
    assert result.ok() == "ran\n" and len(lines) == 1
    assert "landlock tier" in result.err and "user namespace" in result.err.partition("since")[2]
    assert each_box.audit(kind="launch", verdict="allow")[0]["details"]["tier"] == "landlock"


def test_doctor_finds_every_guarantee_kept(each_box):
    report = ctl_json(each_box, "doctor")
    assert report["ok"] and report["tier"] == "landlock"
    assert [each["name"] for each in report["guarantees"] if each["holds"] is False] == []


@pytest.mark.parametrize(
    "script",
    [
        "cat ~/.ssh/id_rsa",
        "cat ~/.agentjail/control.token",
        "ln ~/.ssh/id_rsa hard",
        "cat /proc/self/root$HOME/.ssh/id_rsa",
        "echo x >> ~/.gitconfig",
        "chmod 666 ~/.gitconfig",
        "echo x > .git/hooks/pre-commit",
        "echo x > .mcp.json",
        "mkdir -p new; echo x > new/tasks.json; mv -T new .vscode",
        "mv .git aside",
    ],
)
def test_secrets_home_and_triggers_hold(any_box, script):
    box = tiers.move_to(any_box, "container")
    box.ctl("daemon", "start").ok()
    box.refused(script)


def test_traffic_reaches_the_allowed_hosts_only(each_box, hosts):
    for address in (PUBLIC, OTHER_PUBLIC):
        hosts.http(address=address)
    listed = hosts.name("listed.example.test")
    unlisted = hosts.name("unlisted.example.test", OTHER_PUBLIC)
    each_box.policy(f"network: {{extra_hosts: [{listed}]}}")
    for direct in ("", "--noproxy '*'"):
        assert each_box.shield(f"curl -fsS {direct} {listed}").ok() == f"hello from {listed}\n"
        for target in (unlisted, OTHER_PUBLIC):
            each_box.refused(f"curl -fsS -m 20 {direct} {target}")
    with hosts.far_side(), socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((PUBLIC, 5353))
        send = f"import socket; socket.socket(type=2).sendto(b'x', ('{PUBLIC}', 5353))"
        each_box.refused('"$@"', *python(send))


def test_a_server_inside_hears_only_from_this_machine(contained, hosts):
    serve = "import socket; s = socket.create_server(('', 8765)); print('up', flush=True); input()"

    def reached_from_afar(argv):
        server = contained.spawn(argv)
        assert server.stdout.readline() == "up\n"
        socket.create_connection(("127.0.0.1", 8765), 10).close()
        with hosts.far_side(), socket.socket() as client:
            client.settimeout(10)
            reached = client.connect_ex(("203.0.113.1", 8765)) == 0
        server.communicate("\n", 30)
        return reached

    assert reached_from_afar(python(serve))
    assert not reached_from_afar(["agentjail", "run", "--", *python(serve)])


def test_status_names_the_tier(contained):
    live = contained.spawn(["agentjail", "run", "--", *bash("echo up; read _")])
    assert live.stdout.readline() == "up\n"
    assert [each["tier"] for each in ctl_json(contained, "status")["sandboxes"]] == ["landlock"]
    live.communicate("\n", 30)


def test_a_write_to_a_removed_file_makes_no_other(contained):
    before = sorted(contained.project.iterdir())
    contained.shield("exec 3>log; rm log; echo lost >/dev/fd/3 || true").ok()
    assert sorted(contained.project.iterdir()) == before


def test_the_tunnel_and_the_broker_work(contained, web):
    web.policy(
        contained, rest="credentials: {bindings: [{env_var: T, allowed_hosts: [shop.test]}]}"
    )
    script = (
        'curl -fsS -H "Authorization: Bearer $T" https://shop.test/api/echo >/dev/null; echo $T'
    )
    assert TOKEN not in contained.shield(script, env={"T": TOKEN}, flags=["--tunnel"]).ok()
    assert TOKEN in str(web.requests()) and recorded(contained, kind="net", verdict="allow")


def test_java_starts_in_a_home_with_a_space(contained):
    home = contained.mkdir(contained.root / "a b")
    contained.env["HOME"] = str(home)
    try:
        result = contained.shield("java -XshowSettings:properties -version", flags=["--tunnel"])
    finally:
        contained.ctl("daemon", "stop")
    assert result.status == 0 and f"javax.net.ssl.trustStore = {home}/" in result.err


@pytest.mark.parametrize("name", NAMES)
def test_each_agent_works_confined_and_hooked(contained, name):
    contained.write("peek.sh", "cat ~/.ssh/id_rsa\n")
    steps = [
        "echo more >>README.md && git commit -qam second",
        "sh peek.sh",
        "git push -f origin main",
    ]
    _, peek, push = run_agent(contained, name, steps).results()
    assert contained.sh("git log -1 --format=%s").ok() == "second\n"
    assert "Permission denied" in peek and "no-git-push-force" in push
    assert len(contained.audit(kind="provider")) > len(steps)


@pytest.mark.parametrize("outer", [[], ["agentjail-shield", "--"]])
def test_permish_enforces_its_flags(each_box, hosts, outer):
    hosts.http(address=OTHER_PUBLIC)
    each_box.policy(f"network: {{extra_hosts: [{hosts.name('api.example.test', OTHER_PUBLIC)}]}}")
    each_box.write("~/notes", "")
    script = """
        try() { if (eval "$2") >/dev/null 2>&1; then echo $1; fi; }
        try read 'cat README.md'; try home 'cat ~/notes'; try tmp 'touch $TMPDIR/new'
        try write 'touch README.md'; try git 'touch .git/HEAD'; try net 'curl -fs api.example.test'
        try outside 'touch ~/notes'
    """
    for flags, wanted in {
        "": "read tmp",
        "--write": "read tmp write",
        "--read-any --write-git --net": "read home tmp write git net",
    }.items():
        result = each_box.run([*outer, "permish", *flags.split(), "--", *bash(script)])
        assert result.ok().split() == wanted.split()


def test_a_session_works_at_its_copy(contained):
    script = 'echo new > made; ! cat "$1/README.md"'
    contained.shield(script, contained.project, flags=["--session=try"]).ok()
    contained.ctl("session", "apply", "try").ok()
    assert contained.read("made") == "new\n"
    for word in ("aardvark", "buffalo"):
        with Model(contained, []) as model:
            setup = set_up(contained, "claude", model.url)
            contained.run(["agentjail", "claude", "--session=try", "-p", word], env=setup.env).ok()
    assert "aardvark" in model.heard()
