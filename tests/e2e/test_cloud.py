"""Remote sessions, on a real Kubernetes cluster."""

import base64
import json
import os
import shutil
import signal
import sysconfig
from pathlib import Path

import pytest
from support import agents, machine, mock_model
from support import cluster as kubernetes
from support.box import bash, wait_until
from support.sessions import session, snapshot, statuses
from support.terminal import Terminal

POLICY = f"cloud: {{image: {kubernetes.IMAGE}}}\n"
FIXTURES = Path(__file__).with_name("fixtures")

# The scripted model listens on loopback unless told otherwise.
SERVE_MODEL = f"""
import json, pathlib, sys, types
import mock_model
bind = mock_model.Server.server_bind
def bind_everywhere(server):
    server.server_address = ("", {kubernetes.MODEL_PORT})
    bind(server)
mock_model.Server.server_bind = bind_everywhere
options = types.SimpleNamespace(port=0, tls=None, log=pathlib.Path("/tmp/log"), log_bodies=True)
mock_model.Server(json.loads(sys.argv[1]), options).serve_forever()
"""


@pytest.fixture(scope="module")
def cluster(run_directory):
    if reason := kubernetes.obstacle():
        pytest.skip(reason)
    if not (agents.PROGRAMS / "claude").exists():
        pytest.skip(f"claude is not in {agents.PROGRAMS}; scripts/test installs it")
    library = sysconfig.get_path("stdlib")
    with kubernetes.Cluster(run_directory) as running:
        running.load_image(
            *("--program", agents.PROGRAMS / "claude"),
            *("--program=/usr/bin/python3", "--copy", library),
            *("--copy", f"{mock_model.__file__}:{library}/mock_model.py"),
        )
        yield running


@pytest.fixture
def user(cluster, box):
    box.policy(POLICY)
    yield cluster.admit(box)
    ours = "--selector=app.kubernetes.io/managed-by=agentjail"
    if cluster.objects():
        cluster.kubectl("delete", "pods,pvc,secrets,netpol", ours)


@pytest.fixture
def cluster_policy(cluster):
    def set_to(text):
        patch = json.dumps({"data": {"test.yaml": text}})
        cluster.kubectl("patch", "configmap/agentjail", "--type=merge", "--patch", patch)

    yield set_to
    set_to(None)


def launch(script, *args, name="try", flags=()):
    return ["agentjail", "run", "--cloud", f"--session={name}", *flags, "--", *bash(script, *args)]


def remote(box, *args, **options):
    return session(box, args[0], "--cloud", *args[1:], **options)


def states(box):
    rows = map(json.loads, remote(box, "list", "--json").ok().splitlines())
    return {row["name"]: row["state"] for row in rows}


def test_claude_code_works_in_a_pod_and_another_home_takes_over(cluster, user, make_box):
    stranger = cluster.start_pod("stranger", ["python3", "-m", "http.server", "8000"])
    steps = [
        "echo edited >> README.md; git commit -qam edit; echo draft > notes",
        "cd /agentjail; cat sec*/login; echo $ANTHROPIC_API_KEY; cat /proc/*/environ",
        f"curl -fsS -m 5 {stranger}:8000 || curl -fsS -m 5 --noproxy '*' {stranger}:8000",
        "git push --force origin main",
    ]
    script = json.dumps([{"shell": step} for step in steps])
    model = cluster.start_pod("model", ["python3", "-c", SERVE_MODEL, script])
    wait_until(lambda: user.run(["curl", "-s", f"{model}:8000"]).status == 0, "the model")

    def last_turn():
        log = cluster.kubectl("exec", "--namespace=default", "model", "--", "cat", "/tmp/log")
        return [row for row in map(json.loads, log.splitlines()) if row["kind"] == "turn"][-1]

    key = "sk-ant-api03-" + user.canary
    env = {"ANTHROPIC_BASE_URL": f"http://{model}:8000", "ANTHROPIC_API_KEY": key}
    env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    claude = ["agentjail", "claude", "--cloud", "--session=fix", "--dangerously-skip-permissions"]
    result = user.run([*claude, "-p", "aardvark"], env=env, input="y\n")
    assert result.ok() == "done\n" and result.err.count("Send your claude login") == 1
    assert "100%" in result.err and "landlock tier" in result.err
    turn = last_turn()
    _, secret, unlisted, push = [each["text"] for each in turn["tool_results"]]
    assert turn["headers"]["x-api-key"] == key and user.canary not in json.dumps(turn["body"])
    assert "login" in secret and "Directory listing" not in unlisted and "403" in unlisted
    assert "force" in push.lower() and "agentjail" in push
    assert user.read("README.md") == "hello\n" and states(user) == {"fix": "stopped"}
    assert "pod/agentjail-fix" not in cluster.objects()

    other = cluster.admit(make_box())
    other.cwd = other.mkdir("~/elsewhere")
    shutil.copytree(user.project, other.cwd, dirs_exist_ok=True)
    machine.admin("chown", "-R", other.user.pw_uid, other.cwd)
    again = ["--dangerously-skip-permissions", "-p", "buffalo"]
    assert session(other, "resume", "fix", "--", *again).ok() == "done\n"
    turn = last_turn()
    assert "aardvark" in json.dumps(turn["body"]) and "buffalo" in json.dumps(turn["body"])
    assert turn["headers"]["x-api-key"] == key

    rows = other.ctl("audit", "--json", "--session", "fix", "--verdict", "deny").ok().splitlines()
    assert {json.loads(row)["kind"] for row in rows} >= {"net", "hook"}
    assert "+edited" in session(other, "diff", "fix").ok()
    session(other, "apply", "fix").ok()
    assert other.sh("git log --format=%s; git status -s").ok() == "edit\nfirst\n?? notes\n"
    session(other, "apply", "--undo", "fix").ok()
    assert other.sh("git log --format=%s; git status -s").ok() == "first\n"
    declined = remote(other, "delete", "fix", input="n\n")
    assert declined.status == 1 and "2 changed files, 1 commit, 1 ref not applied" in declined.err
    session(other, "delete", "fix", input="y\n").ok()
    assert cluster.objects() == [] and states(user) == {}
    assert not list(other.path("~/.agentjail/sessions/.fetched").iterdir())


def test_the_pod_is_restricted_and_only_its_daemon_has_the_credentials(cluster, user):
    host = cluster.start_pod("site", ["python3", "-m", "http.server", "8000"])
    bound = "credentials: {bindings: [{env_var: SITE_TOKEN, allowed_hosts: [site.example.test]}]}\n"
    user.policy(POLICY + bound + "file: {deny: [~/project/private]}\n")
    user.write("private", user.canary)
    user.write(".gitignore", ".env\n")
    user.write(".env", user.canary)
    env = {"SITE_TOKEN": user.canary + "-site", "OTHER_TOKEN": user.canary + "-other"}
    script = """
        try() { if (eval "$1") >/dev/null 2>&1; then echo "$2"; fi; }
        try 'cat /agentjail/secret/variables' secret
        try 'cat /proc/1/environ' environment
        try 'cat ~/.agentjail/control.token' token
        try "curl -fs -m 5 --noproxy '*' $1:8000" host
        try 'touch /session/records/new' records
        try 'touch ~/project/.git/hooks/pre-commit' hook
    """
    inside = user.spawn(launch(script + "env; ls -A; echo up; read _", host), env=env)
    seen = ""
    while (line := inside.stdout.readline()) != "up\n":
        assert line, inside.communicate()
        seen += line
    assert not {"secret", "environment", "token", "host", "records", "hook"} & set(seen.split("\n"))
    assert "SITE_TOKEN=" in seen and "OTHER_TOKEN" not in seen and user.canary not in seen
    assert seen.endswith(".git\n.gitignore\nREADME.md\n")
    unconfined = cluster.kubectl("exec", "agentjail-try", "--", *bash(script, host))
    assert unconfined.split() == ["secret", "environment", "token", "host", "records", "hook"]
    grep = f"grep -rlsa {user.canary} /session /agentjail/secret/..data/ /tmp || true"
    assert cluster.kubectl("exec", "agentjail-try", "--", "sh", "-c", grep).split() == [
        "/agentjail/secret/..data/variables"
    ]

    pod = cluster.get("pod/agentjail-try")
    assert pod["spec"]["automountServiceAccountToken"] is False
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "2", "memory": "4Gi"}
    assert user.canary not in json.dumps([pod, cluster.get("pvc/agentjail-try")])
    fence = cluster.get("netpol/agentjail-try")["spec"]
    assert fence["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert "ingress" not in fence and "169.254.0.0/16" in json.dumps(fence["egress"])
    out, err = inside.communicate("\n", 60)
    assert inside.returncode == 0 and "credentials along: SITE_TOKEN" in err


def test_files_variables_and_streams_survive_a_stop(cluster, user, make_box):
    user.sh("git worktree add -q ../linked -b side").ok()
    user.cwd = user.path("~/linked")
    user.write("sub/tool", "#!/bin/sh\n", 0o750)
    user.write(os.fsdecode(b"odd \xff\nname"), os.urandom(300_000))
    user.link("link", "/etc/passwd")
    script = 'cat > in; echo "$COLOUR $PWD"; echo problem >&2; exit 7'
    env = {"COLOUR": "green"}
    result = user.run(
        launch(script, name="A_b"), input="x" * 3_000_000, env=env, cwd=user.cwd / "sub"
    )
    assert (result.status, result.out) == (7, "green /session/home/linked/sub\n")
    assert result.err.endswith("problem\n")
    script = """
        echo $COLOUR; stat -c '%a' tool; wc -c < in; rm in; cd ..
        git mv README.md READ; git commit -qm moved; chmod 600 odd*; ln -sf sub link
        mkdir -p deep/.vscode; echo {} > deep/.vscode/tasks.json
    """
    assert remote(user, "resume", "A_b", "--", *bash(script)).ok() == "green\n750\n3000000\n"

    stranger = cluster.admit(make_box())
    stranger.sh("rm -rf .git; git init -q").ok()
    assert "no clone of" in remote(stranger, "apply", "A_b").err
    assert "taken by a session" in stranger.run(launch("true", name="A_b")).err
    changes = statuses(json.loads(remote(stranger, "diff", "--json", "A_b").ok()))
    assert changes["READ"] == "renamed" and changes["deep/.vscode/tasks.json"] == "withheld"
    stranger.cwd = stranger.mkdir("~/empty")
    for box in (stranger, user):
        remote(box, "apply", "A_b").ok()
        assert box.sh("git log --format=%s side; readlink link").ok() == "moved\nfirst\nsub\n"
    assert snapshot(stranger.cwd) == snapshot(user.cwd)
    stranger.sh("git clone -q . ../clone; git -C ../clone reset -q --hard HEAD~").ok()
    stranger.cwd = stranger.path("~/clone")
    assert "applied to ~/clone" in remote(stranger, "apply", "A_b").ok()
    assert stranger.sh("git log --format=%s").ok() == "moved\nfirst\n"


def test_only_certificates_go_out_and_no_apply_is_left_half_done(cluster, user, make_box):
    new_pair = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=ca -keyout - -out - > ~/ca.crt"
    user.sh(new_pair).ok()
    assert "PRIVATE KEY" in user.read("~/ca.crt")
    user.policy(POLICY + "network: {ca_file: ~/ca.crt}")
    add = 'git -c protocol.file.allow=always submodule add -q "$PWD" $name'
    user.sh(f"for name in config hooks; do {add}; done; git commit -qm modules").ok()
    user.run(launch("echo work > done")).ok()
    sent = base64.b64decode(cluster.get("secret/agentjail-try")["data"]["authorities.pem"])
    assert b"CERTIFICATE" in sent and b"PRIVATE KEY" not in sent

    other = cluster.admit(make_box())
    other.cwd = other.mkdir("~/empty")
    remote(other, "apply", "try").ok()
    for name in ("config", "hooks"):
        assert other.path(f".git/modules/{name}/HEAD").exists()
        assert not other.path(f".git/modules/{name}/hooks").exists()

    (journal,) = other.path("~/.agentjail/sessions/.fetched").glob("*/applies/1")
    journal.write_bytes(journal.read_bytes() + b"\x10\x00")  # state: APPLYING
    assert "was interrupted" in remote(other, "delete", "--yes", "try").err
    remote(other, "apply", "try").ok()
    remote(other, "delete", "--yes", "try").ok()


def test_stashes_tags_and_branches_come_back_and_delete_names_the_rest(cluster, user):
    script = """
        echo mine >> README.md; git stash -qm mine; touch new; git tag -am note v1
        git switch -qc side; echo 1 > one; git add one; git commit -qm one; git switch -q main
    """
    user.run(launch(script)).ok()
    declined = remote(user, "delete", "try", input="n\n")
    for name in ("refs/stash", "refs/tags/v1", "refs/heads/side", "added new"):
        assert name in declined.err
    remote(user, "apply", "try").ok()
    look = "git log --format=%s side; git tag -n; git show stash:README.md"
    assert user.sh(look).ok().split() == ["one", "first", "v1", "note", "hello", "mine"]
    remote(user, "resume", "try", "--", "git", "tag", "v2").ok()
    deleted = json.loads(remote(user, "delete", "--yes", "--json", "try").ok())
    assert [line.split(":")[0] for line in deleted["not_applied"]] == ["ref refs/tags/v2"]
    assert cluster.objects() == []


def test_work_goes_on_when_the_terminal_disconnects(cluster, user):
    shell = ["agentjail", "run", "--cloud", "--session=try", "--", "bash", "--norc"]
    with Terminal(user, shell) as terminal:
        terminal.expect("$ ")
        terminal.send("kept=$((6 * 7)); sh -c 'stty size; exec sleep 100'\n")
        terminal.expect("24 80")
        terminal.send("\x03")
        terminal.expect("$ ")
        terminal.resize(30, 100)
        terminal.send("sleep 0.3; stty size\n")
        terminal.expect("30 100")
        terminal.process.kill()
    assert states(user) == {"try": "active"}
    assert "one command at a time" in user.run(launch("true")).err
    with Terminal(user, ["agentjailctl", "session", "resume", "try"]) as terminal:
        terminal.expect("30 100")
        terminal.send("echo is $kept\n")
        terminal.expect("is 42")
        terminal.send("\x1d")
        terminal.expect("detached from try")
        assert terminal.process.wait(30) == 0
    with Terminal(user, shell) as terminal:
        terminal.expect("is 42")
        assert remote(user, "stop", "try").ok() == "try is stopped\n"
        assert terminal.process.wait(30) == 128 + signal.SIGHUP
    assert "pod/agentjail-try" not in cluster.objects()


def test_detached_tasks_run_side_by_side_and_idle_ones_stop(cluster, user):
    prices = "{compute_second: 0.5, memory_gib_second: 0.25}"
    user.policy(f"cloud: {{image: {kubernetes.IMAGE}, idle_minutes: 0.05, prices: {prices}}}")
    scripts = {
        "idle": r"printf 'a\033[2J\n'; sleep 600",
        "busy": "while ((SECONDS < 6)); do :; done; echo finished; exit 3",
    }
    starting = [user.spawn(launch(s, name=name, flags=["--detach"])) for name, s in scripts.items()]
    assert [each.communicate(timeout=90)[0] for each in starting] == ["idle\n", "busy\n"]
    assert (
        remote(user, "logs", "-f", "busy")
        .ok()
        .endswith("finished\nagentjail: the command ended with status 3\n")
    )
    wait_until(lambda: states(user) == {"busy": "stopped", "idle": "stopped"}, "both to stop", 60)
    wait_until(lambda: not cluster.get("pods")["items"], "the pods to go")
    log = remote(user, "logs", "idle").ok()
    assert "\033" not in log and "was idle" in log
    usage = json.loads(remote(user, "usage", "--json", "busy").ok())
    assert 6 <= usage["compute_seconds"] < 120 and usage["storage_gib_months"] > 0
    assert usage["memory_gib_seconds"] == 4 * usage["compute_seconds"]
    assert usage["cost"] == 1.5 * usage["compute_seconds"]


def test_the_cluster_and_the_machine_set_floors(cluster, user, cluster_policy):
    user.write("a", "1\n")
    user.write("b", "2\n")
    write_both = "for f in a b README.md; do if echo x 2>/dev/null >> $f; then echo $f; fi; done"
    assert user.run(launch(write_both, flags=["--no-sandbox"])).ok().split() == [
        "a",
        "b",
        "README.md",
    ]
    cluster_policy("file: {read_only: [~/project/a]}")
    managed = Path("/etc/agentjail/managed.yaml")
    managed.parent.mkdir(exist_ok=True)
    try:
        managed.write_text("file: {read_only: [~/project/b]}")
        assert remote(user, "resume", "try").ok() == "README.md\n"
        managed.write_text("network: {proxy: 'http://127.0.0.1:3128'}")
        assert f"goes without the proxy of {managed}" in user.run(launch(write_both)).err
        managed.write_text("cloud: {enabled: false}")
        assert "remote sessions are off" in user.run(launch("true", name="new")).err
    finally:
        shutil.rmtree(managed.parent)
    cluster_policy("cloud: {enabled: false}")
    for refused in (user.run(launch("true", name="new")), remote(user, "resume", "try")):
        assert refused.status == 1 and "ConfigMap" in refused.err and "administrator" in refused.err
    assert "+x" in remote(user, "diff", "try").ok()


def test_who_cannot_reach_the_cluster_is_told_why(cluster, user, make_box):
    def refusal(box, **options):
        result = box.run(launch("true"), **options)
        assert result.status == 1 and result.err.count("\n") == 1
        return result.err

    outsider = cluster.admit(make_box(), "outsider", with_role=False)
    assert "bind you to the Role agentjail-user" in refusal(outsider)
    assert "need it on PATH" in refusal(user, env={"PATH": f"{user.programs}:/nowhere"})
    config = user.read("~/.kube/config")
    token = json.loads(config)["users"][0]["user"]["token"]
    user.write("~/.kube/config", config.replace(token, "expired"))
    assert "sign in again" in refusal(user)
    user.write("~/.kube/config", config.replace(":6443", ":1"))
    assert "no cluster answers" in refusal(user)
    user.write("~/.kube/config", config)
    assert "start in a project's directory" in refusal(user, cwd="/tmp")
    user.policy("")
    assert "policy set cloud.image" in refusal(user)
    assert cluster.objects() == []


@pytest.mark.parametrize(
    "settings, words",
    [
        ("image: localhost/absent:1", "cannot pull the image"),
        ("image: localhost/busybox:1", "an image of scripts/image"),
        (f"image: {kubernetes.IMAGE}, storage_gib: 500", "quota is full"),
        (f"image: {kubernetes.IMAGE}, memory_gib: 64", "quota is full"),
        (f"image: {kubernetes.IMAGE}, storage_class: none, start_minutes: 0.03", "unbound"),
    ],
)
def test_a_pod_that_cannot_start_leaves_nothing(cluster, user, settings, words):
    user.policy(f"cloud: {{{settings}}}")
    result = user.run(launch("true"))
    assert result.status == 1 and words in result.err
    assert cluster.objects() == []
    assert not list(user.path("~/.agentjail/sessions/.fetched").glob("[0-9a-f]*"))


def test_a_broken_upload_or_a_missing_program_leaves_nothing(cluster, user):
    user.write("large", os.urandom(1 << 20))
    cut = f'case "$*" in *receive*) head -c 9999 | {kubernetes.KUBECTL} "$@"; exit;; esac'
    broken = user.write(
        user.root / "cut/kubectl", f'#!/bin/sh\n{cut}\nexec {kubernetes.KUBECTL} "$@"\n', 0o755
    )
    result = user.run(launch("true"), env={"PATH": f"{broken.parent}:{user.env['PATH']}"})
    assert result.status == 1 and "the upload failed" in result.err and cluster.objects() == []
    result = user.run(["agentjail", "codex", "--cloud"])
    assert result.status == 127 and "--agent codex" in result.err and cluster.objects() == []

    # This kubectl holds the launch at its upload until the signal comes.
    held = user.root / "held"
    wait = f"touch {held}; while kill -0 $PPID; do sleep 0.1; done; exit"
    hold = f'case "$*" in *receive*) {wait};; esac'
    user.write(broken, f'#!/bin/sh\n{hold}\nexec {kubernetes.KUBECTL} "$@"\n', 0o755)
    for number in (signal.SIGINT, signal.SIGKILL):
        process = user.spawn(launch("true"), env={"PATH": f"{broken.parent}:{user.env['PATH']}"})
        wait_until(held.exists, "the upload to begin", 300)
        held.unlink()
        os.killpg(process.pid, number)
        process.wait(60)
        assert states(user) == ({} if number == signal.SIGINT else {"try": "incomplete"})
    assert user.run(launch("ls")).ok() == "README.md\nlarge\n"
    assert user.run(["agentjail", "run", "--cloud", "--session=try", "--", "mkae"]).status == 127
    assert remote(user, "resume", "try").ok() == "README.md\nlarge\n"


def test_a_full_volume_loses_no_work(cluster, user):
    """The cluster's volumes have no size of their own, so this one is a small tmpfs."""
    inside = ["nsenter", "--mount", "--target", cluster.first_process()]
    place = "/var/lib/volumes/small"
    machine.admin(*inside, "mount", "--mkdir", "-t", "tmpfs", "-o", "size=3m", "none", place)
    volume = cluster.get("pv")["items"][0]["spec"]
    volume = {key: volume[key] for key in ("capacity", "accessModes", "nodeAffinity")}
    volume |= {"storageClassName": "small", "local": {"path": place}}

    def offer():
        cluster.kubectl("delete", "pv", "small", "--ignore-not-found")
        machine.admin(*inside, "find", place, "-mindepth", "1", "-delete")
        head = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "small"}}
        cluster.create(head | {"spec": volume})

    user.policy(f"cloud: {{image: {kubernetes.IMAGE}, storage_class: small}}")
    offer()
    user.write("large", os.urandom(4 << 20))
    result = user.run(launch("true"))
    assert result.status == 1 and "volume is full" in result.err and cluster.objects() == []
    offer()
    user.path("large").unlink()
    result = user.run(launch("echo work > done; cat /dev/zero > filler"))
    assert result.status == 1 and "No space left" in result.err
    remote(user, "apply", "try").ok()
    assert user.read("done") == "work\n"


def test_a_record_of_the_first_release_still_opens(cluster, user):
    claim = json.loads((FIXTURES / "claim-v1.json").read_text())
    cluster.create(claim)
    (row,) = map(json.loads, remote(user, "list", "--json").ok().splitlines())
    assert (row["name"], row["state"], row["command"]) == ("old", "stopped", "claude -p 'a task'")
    assert json.loads(remote(user, "usage", "--json", "old").ok())["memory_gib_seconds"] == 48
    newer = claim["metadata"]["annotations"]["agentjail/record"].replace(':1,"name', ':2,"name')
    cluster.kubectl("annotate", "--overwrite", "pvc/agentjail-old", f"agentjail/record={newer}")
    assert "newer agentjail" in remote(user, "resume", "old").err
