"""The daemon's share of inotify, under limits that a user namespace of the test's own lowers."""

import contextlib
import json
import os
from pathlib import Path

from support.agents import stand_in
from support.box import bash, is_alive, python, wait_until

# Takes as many watches as it can up to a bound, says how many, and holds them.
HOG = """
    import ctypes, sys
    libc = ctypes.CDLL(None)
    watcher, count = libc.inotify_init(), 0
    while count < int(sys.argv[2]):
        open(path := f"{sys.argv[1]}/{count}", "w").close()
        if libc.inotify_add_watch(watcher, path.encode(), 0x100) == -1:
            break
        count += 1
    print(count)
    sys.stdin.read()
"""


class Limited:
    def __init__(self, box, watches, instances=128):
        self.box = box
        script = f"""
            echo {watches} >/proc/sys/user/max_inotify_watches
            echo {instances} >/proc/sys/user/max_inotify_instances
            echo ready; read -r
        """
        holder = box.spawn(["unshare", "--map-current-user", "--keep-caps", *bash(script)])
        assert holder.stdout.readline() == "ready\n", holder.communicate()
        self.enter = ["nsenter", "--user", "--preserve-credentials", f"--target={holder.pid}"]

    def run(self, *argv, **options):
        return self.box.run([*self.enter, *argv], **options)

    def status(self):
        return json.loads(self.run("agentjailctl", "status", "--json").ok())

    def writable(self, project, *files):
        """Those of the files that a sandbox can write."""
        script = 'for file; do if (echo >>"$file") 2>/dev/null; then echo "$file"; fi; done'
        return self.run("agentjail", "run", "--", *bash(script, *files), cwd=project).ok().split()

    def held(self):
        """The daemon's instances and watches."""
        pid, instances, watches = self.status()["daemon"]["pid"], 0, 0
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(f"/proc/{pid}/fd/{fd}") == "anon_inode:inotify":
                    instances += 1
                    watches += Path(f"/proc/{pid}/fdinfo/{fd}").read_text().count("inotify wd:")
        return instances, watches

    def hog(self, most=10000):
        process = self.box.spawn(
            [*self.enter, *python(HOG, self.box.mkdir(self.box.root / "hog"), most)]
        )
        return process, int(process.stdout.readline())


def large_project(box, name):
    """156 directories, with a key in one of the deepest."""
    script = "git init -q $1; cd $1; mkdir -p d{1..12}/e{1..12}; touch d9/e9/{old.key,plain}"
    box.sh(script, box.home / name).ok()
    return box.home / name


def test_it_holds_a_tenth_and_still_sees_every_change(box):
    limited = Limited(box, watches=1000)
    projects = [large_project(box, name) for name in "abc"]
    for project in projects:
        assert limited.writable(project, "d9/e9/old.key", "d9/e9/plain") == ["d9/e9/plain"]
        assert limited.held()[1] <= 100
    for project in projects:
        script = """
            for d in d*; do touch $d/e12/new.key; done
            mv d9 moved; mkdir -p d1/e1/x/y; touch d1/e1/x/y/.env
        """
        box.sh(script, cwd=project).ok()
        keys = [*project.glob("*/*/*.key"), project / "d1/e1/x/y/.env"]
        assert len(keys) == 14 and limited.writable(project, *keys) == []
    assert 0 < limited.held()[1] <= 100
    assert limited.hog()[1] >= 900


def test_the_cache_gives_way_when_other_programs_hold_the_rest(box):
    limited = Limited(box, watches=1000)
    first, second = large_project(box, "a"), large_project(box, "b")
    assert limited.writable(first, "d9/e9/old.key") == []
    limited.hog()
    assert limited.writable(second, "d9/e9/old.key", "d9/e9/plain") == ["d9/e9/plain"]
    box.write(first / "d1/late.key", "")
    assert limited.writable(first, "d1/late.key", "d9/e9/old.key") == []


def test_a_search_does_not_take_the_last_watches(box):
    limited = Limited(box, watches=2000)
    assert limited.hog(1880)[1] == 1880
    assert limited.writable(large_project(box, "a"), "d9/e9/old.key") == []
    assert limited.hog()[1] >= 30


def test_with_no_watch_at_all_the_daemon_serves_and_launches_wait_for_one(box):
    limited = Limited(box, watches=100)
    hog, _ = limited.hog()
    server = limited.status()["daemon"]["pid"]
    refused = limited.run("agentjail", "run", "--", "echo", "ran")
    assert refused.out == "" and "max_user_watches" in refused.err
    hog.communicate("", 90)
    wait_until(lambda: limited.run("agentjail", "run", "--", "true").status == 0, "a launch")
    box.sh("mv ~/.agentjail ~/moved").ok()
    wait_until(lambda: not is_alive(server), "the daemon to exit")


def test_one_instance_serves_any_number_of_agents(box):
    limited = Limited(box, watches=2000, instances=10)
    stand_in(box, "claude", "echo ready; read -r")
    for _ in range(4):
        agent = box.spawn([*limited.enter, "agentjail", "claude"])
        assert agent.stdout.readline() == "ready\n", agent.communicate()
    assert limited.held()[0] == 1
