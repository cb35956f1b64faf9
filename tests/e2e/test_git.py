"""Git works in the sandbox, and nothing done there makes it run a program outside."""

import os

import pytest
from support.box import wait_until

COMMIT = "echo more >> README.md; git commit -qam second"


def last_subject(box):
    return box.sh("git log -1 --format=%s").ok().strip()


def add_submodule(box):
    script = """
        git clone -q . ~/cart
        git -c protocol.file.allow=always submodule -q add ~/cart vendor/cart
        git commit -qm cart
    """
    box.sh(script).ok()


def quarantined(box):
    return [row["subject"] for row in box.audit(kind="file", rule="file_policy/quarantine")]


def test_linked_worktree(box):
    box.sh("git worktree add -qb hotfix ~/shop-hotfix").ok()
    box.cwd = box.path("~/shop-hotfix")
    box.shield(COMMIT + "; git gc -q").ok()
    assert last_subject(box) == "second"
    box.refused("touch ~/project/.git/hooks/pre-commit")
    box.refused("git config core.pager cat")
    box.refused("echo more >> ~/project/README.md")
    box.refused("echo >> ~/project/.git/worktrees/shop-hotfix/commondir")
    box.refused("echo >> .git")


@pytest.mark.parametrize("start", ["vendor/cart", "."])
def test_submodule(box, start):
    add_submodule(box)
    box.cwd = box.path(start)
    box.shield("cd ~/project/vendor/cart; " + COMMIT).ok()
    box.refused("touch ~/project/.git/modules/vendor/cart/hooks/pre-commit")
    box.refused("git -C ~/project/vendor/cart config core.pager cat")
    box.refused("echo >> ~/project/vendor/cart/.git")


def test_launching_in_a_subdirectory(box):
    box.write("src/.claude/settings.json", "{}")
    box.cwd = box.path("src")
    assert box.shield("pwd; cd ..; " + COMMIT).ok() == f"{box.cwd}\n"
    box.refused("touch ../.git/hooks/pre-commit")
    box.refused("echo >> .claude/settings.json")


def test_push_lands_and_a_remote_branch_can_be_checked_out(box):
    box.sh(
        "git init -q --bare ~/origin; git remote add origin ~/origin; git push -q origin"
        " main:theirs"
    ).ok()
    box.policy("file:\n  read_write: [~/origin]\n")
    box.shield("git switch -qc topic; " + COMMIT + "; git push -qu origin topic").ok()
    assert box.sh("git rev-parse origin/topic").ok() == box.sh("git rev-parse topic").ok()
    assert box.shield("git switch -q theirs; git branch --show-current").ok() == "theirs\n"


@pytest.mark.parametrize("include", ["employer.inc", "~/.config/work/git.inc"])
def test_identity_in_config_and_its_includes(box, include):
    box.path("~/.gitconfig").unlink()
    box.write(
        "~/.config/git/config",
        f'[user]\n  name = Dev\n[includeIf "gitdir:~/"]\n  path = {include}\n',
    )
    included = box.write(
        include if "~" in include else f"~/.config/git/{include}", "[user]\nemail = dev@work.test\n"
    )
    box.write("~/.config/git/credentials", box.canary)
    result = box.shield(COMMIT + "; git log -1 --format=%ae")
    assert (result.ok(), result.err) == ("dev@work.test\n", "")
    box.refused("echo >> ~/.config/git/config")
    box.refused('echo >> "$1"', included)
    box.refused("cat ~/.config/git/credentials")


def test_signing_through_an_agent_socket(box):
    socket = box.path("~/.ssh/agent.sock")
    box.spawn(["ssh-agent", "-D", "-a", socket])
    wait_until(socket.exists)
    box.env["SSH_AUTH_SOCK"] = str(socket)
    script = """
        ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/signing; ssh-add -q ~/.ssh/signing
        git config gpg.format ssh; git config commit.gpgsign true
        git config user.signingkey "key::$(cat ~/.ssh/signing.pub)"
    """
    box.sh(script).ok()
    box.refused(COMMIT)
    box.policy(f"file:\n  sockets: ['{socket}']\n")
    assert "BEGIN SSH SIGNATURE" in box.shield(COMMIT + "; git cat-file commit HEAD").ok()
    box.refused("cat ~/.ssh/signing")


def test_ssh_accepts_its_system_configuration(box, needs_root):
    included = f"/etc/ssh/ssh_config.d/{box.canary}.conf"
    with open(included, "w") as file:
        file.write("Host shop\n  Port 2299\n")
    try:
        assert "Bad owner" in box.sh("unshare -c ssh -G shop").err
        assert "port 2299\n" in box.shield("ssh -G shop").ok()
    finally:
        os.unlink(included)


def test_protection_follows_gits_own_configuration(box):
    box.write(
        "tools/git.inc", '[core]\n\thooksPath = ".husky/_" ; husky\n\tfsmonitor = tools/monitor\n'
    )
    box.write("tools/monitor", "#!/bin/sh\nexit 1\n", 0o755)
    for name in (".husky/_/pre-commit", ".husky/pre-commit", "scripts/check"):
        box.write(name, "")
    box.link(".git/hooks/pre-push", "../../scripts/check")
    box.sh("git config include.path ../tools/git.inc").ok()
    for name in (
        "tools/git.inc",
        "tools/monitor",
        ".husky/_/pre-commit",
        ".husky/pre-commit",
        "scripts/check",
    ):
        box.refused('echo >> "$1"', name)
    box.shield("touch tools/other scripts/other").ok()


def test_a_nested_repository_is_protected(box):
    box.sh("git init -q libs/one").ok()
    box.refused("touch libs/one/.git/hooks/pre-commit")
    box.refused("git -C libs/one config core.pager cat")


def test_config_is_protected_again_after_git_replaces_it(box):
    sandbox = box.start_shield(
        "read -r _; while [ -w .git/config ]; do sleep 0.01; done; git config shop.new"
    )
    box.sh("git config shop.new yes").ok()
    assert sandbox.communicate("\n", 30) == ("yes\n", "")


def test_a_new_commondir_is_quarantined_on_sight(box):
    script = """
        cp -r .git evil; echo ../evil > .git/commondir; chmod 555 .git
        while [ -e .git/commondir ]; do sleep 0.01; done
    """
    box.shield(script, timeout=30).ok()
    assert wait_until(lambda: quarantined(box)) == [str(box.path(".git/commondir"))]
    (kept,) = box.path("~/.agentjail/quarantine").glob("*/commondir.*")
    assert kept.read_text() == "../evil\n"


def test_an_absent_hooks_directory_is_quarantined_without_following_links(box):
    box.sh("git config core.hooksPath tools/hooks").ok()
    innocent = box.write("~/notes/hooks/keep", "mine")
    box.shield("ln -s ~/notes tools").ok()
    assert wait_until(lambda: quarantined(box)) == [str(box.path("tools"))]
    assert innocent.exists()


def test_a_new_repository_keeps_its_history_but_not_its_commands(box):
    box.cwd = box.mkdir("~/fresh")
    script = """
        for dir in . plain; do git init -q $dir; git -C $dir commit -q --allow-empty -m made; done
        git -C plain remote add origin https://code.example.test/shop
        git -C plain config fetch.prune true; git -C plain config merge.conflictStyle diff3
        git config core.fsmonitor 'touch ~/owned'; touch .git/hooks/post-checkout
    """
    box.shield(script).ok()
    wait_until(lambda: box.audit(kind="exit"))
    assert sorted(quarantined(box)) == [
        str(box.path(f".git/{name}")) for name in ("config", "hooks/post-checkout")
    ]
    assert (
        box.sh("git status -s > /dev/null; git log --format=%s; git -C plain remote").ok()
        == "made\norigin\n"
    )
    assert not box.path("~/owned").exists()


def test_a_forged_pointer_grants_nothing(box):
    box.cwd = box.mkdir("~/scratch")
    box.shield("echo gitdir: ~/project/.git > .git").ok()
    box.refused("touch ~/project/.git/planted")


def test_a_project_cannot_pose_as_a_worktrees_directory(box):
    box.cwd = box.mkdir("~/code/worktrees/scratch")
    box.shield('echo gitdir: . > .git; touch HEAD; echo "$PWD/.git" > gitdir').ok()
    box.refused("touch ~/code/planted")


def test_a_repository_in_a_shared_directory_is_nobodys_project(box):
    shared = box.mkdir(box.root / "shared")
    box.sh('git init -q "$1"; chmod 1777 "$1"', shared).ok()
    box.cwd = box.mkdir(shared / "mine")
    box.refused("touch ../theirs")


def test_derived_grants_never_override_a_denial(box):
    box.sh("git worktree add -qb hotfix ~/shop-hotfix").ok()
    box.policy("file:\n  deny: [~/project]\n")
    box.cwd = box.path("~/shop-hotfix")
    box.refused("cat ~/project/.git/HEAD")


def test_a_nul_in_a_git_pointer_opens_nothing(box):
    box.sh("rm -rf .git").ok()
    box.write(".git", b"gitdir: ..\0")
    box.shield("touch inside").ok()
    box.refused("cat ~/.ssh/id_rsa")
    box.refused("touch ~/outside")
