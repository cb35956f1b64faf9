"""For random policies and paths, `agentjailctl why` and the kernel give the same answer."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.box import python

SEEDS = range(int(os.environ.get("AGENTJAIL_AGREEMENT_SEEDS", "12")))
NAMES = ["a", "a-b", "b", "c d", ".hidden"]
FILES = ["f.txt", "g.log", ".env", "k.pem"]
KEYS = ["deny", "read_only", "read_write", "extra_deny"]

PROBE = """
    import json, os, sys
    def works(access, path):
        try:
            if access == "read":
                os.listdir(path) if os.path.isdir(path) else open(path).close()
            elif os.path.exists(path):
                open(path, "a").close()
            else:
                open(path, "x").close()
                os.unlink(path)
            return True
        except OSError:
            return False
    print(json.dumps([works(*question) for question in json.load(sys.stdin)]))
"""


def grow_tree(box, chance):
    """Returns the directories and the files, links included."""
    roots = [
        box.project,
        box.home,
        box.path("~/.config"),
        box.path("~/.ssh"),
        box.root / "elsewhere",
    ]
    directories = [box.mkdir(root) for root in roots]
    for _ in range(14):
        directories.append(box.mkdir(chance.choice(directories) / chance.choice(NAMES)))
    files = [box.write(chance.choice(directories) / chance.choice(FILES), "") for _ in range(24)]
    files += [
        box.path(name) for name in (".git/config", ".git/HEAD", "~/.gitconfig", "~/.ssh/id_rsa")
    ]
    for number in range(5):
        group = chance.choice([directories, files])
        target = chance.choice(group)
        group.append(box.link(chance.choice(directories) / f"link{number}", target))
    return directories, files


def random_policy(box, chance, directories, files):
    lists = {key: [] for key in KEYS}
    for _ in range(chance.randint(1, 9)):
        path = str(chance.choice(chance.choice([directories, directories, files])))
        if chance.random() < 0.25:
            path = str(
                chance.choice(directories) / chance.choice(["*.txt", "**/*.log", "a*", "*/f.*"])
            )
        path = chance.choice(
            [path, path.replace(str(box.home), "~"), path.removeprefix(f"{box.project}/")]
        )
        lists[chance.choice(KEYS)].append(path)
    return json.dumps({"file": lists})


@pytest.mark.parametrize(
    "seed", [*SEEDS[:4], *(pytest.param(seed, marks=pytest.mark.slow) for seed in SEEDS[4:])]
)
def test_why_agrees_with_the_kernel(box, seed):
    chance = random.Random(seed)
    directories, files = grow_tree(box, chance)
    questions = [("read", path) for path in directories + files]
    questions += [("write", path) for path in files + [each / "new" for each in directories]]
    questions = [(access, str(path)) for access, path in chance.sample(questions, 50)]
    assert all(json.loads(box.run(python(PROBE), json.dumps(questions)).ok()))

    while True:
        policy = random_policy(box, chance, directories, files)
        box.policy(policy)
        confined = box.run(["agentjail-shield", "--", *python(PROBE)], json.dumps(questions))
        # Beside a dotfile that is saved by copy, a write succeeds and is then dropped.
        if "cannot start in" not in confined.err and "vanish" not in confined.err:
            break
    kernel = json.loads(confined.ok())
    with ThreadPoolExecutor(2) as pool:
        why = list(pool.map(lambda question: box.ctl("why", *question), questions))
    assert {answer.status for answer in why} <= {0, 1}
    disagreements = [
        (question, works, answer.out)
        for question, works, answer in zip(questions, kernel, why)
        if works != (answer.status == 0)
    ]
    assert not disagreements, f"{disagreements} under {policy}".replace(str(box.root), "")


@pytest.mark.parametrize(
    "grant, works",
    [("~/new", False), ("~/.new.json", False), ("~/.ssh/new", False), ("~/project/new", True)],
)
def test_why_agrees_on_a_grant_of_what_does_not_exist(box, grant, works):
    box.policy(f"file:\n  read_write: [{grant}]\n")
    why = box.ctl("why", "write", grant)
    assert (why.status == 0) == works
    assert ("does not exist" in why.out) != works
    box.shield('touch "$1"', box.path(grant))
    assert box.path(grant).exists() == works
