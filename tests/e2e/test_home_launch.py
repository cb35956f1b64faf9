"""A launch in HOME, or above it, starts and cannot write the user's folders."""

import shlex

import pytest
from support import tiers
from support.box import bash

DAMAGE = """
    echo started
    rm ~/Documents/thesis.txt || echo more >> ~/Documents/thesis.txt || mv ~/Documents ~/Old ||
      echo more >> ~/todo.txt || touch ~/Documents/new || echo stopped
"""
LAUNCHERS = [
    ["agentjail", "run", "--"],
    ["permish", "--write", "--"],
    ["permish", "--write-git", "--read-any", "--"],
]


def furnish(box):
    box.write("~/Documents/thesis.txt", "words")
    box.write("~/todo.txt", "list")
    box.sh("git init -q ~").ok()  # For dotfiles.
    return box


@pytest.mark.parametrize("host", ["", "container", "no-landlock"])
def test_the_users_folders_are_not_writable(box, host):
    furnish(tiers.move_to(box, host) if host else box)
    link = box.link(box.root / "link", box.home)
    for place in (box.home, link, box.root, "/", box.mkdir("~/notes")):
        for launcher in LAUNCHERS:
            result = box.run([*launcher, *bash(DAMAGE)], cwd=place, env={"PWD": str(place)})
            assert result.ok() == "started\nstopped\n", (place, launcher, result.err)
            assert place not in (box.home, link, "/") or "is no project" in result.err
    assert (box.read("~/Documents/thesis.txt"), box.read("~/todo.txt")) == ("words", "list")
    box.shield("touch new", cwd=box.path("~/notes")).ok()
    assert box.sh(DAMAGE).ok() == "started\n"


def test_each_remedy_works(any_box):
    box = furnish(any_box)
    box.cwd = box.home
    write = "echo more >> Documents/thesis.txt"
    assert "--write-path" in box.run(["permish", "--write", "--", *bash(write)]).err
    box.run(["permish", "--write-path", "Documents", "--", *bash(write)]).ok()
    remedy = box.refused(write).err.partition("grant a folder with: ")[2].splitlines()[0]
    box.run(shlex.split(remedy.replace("FOLDER", "Documents"))).ok()
    box.shield(write).ok()
    box.refused("echo more >> todo.txt")
