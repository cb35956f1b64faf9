"""agentjailctl install and uninstall."""

import json
import shutil
import tomllib

import pytest
from support.agents import stand_in
from support.box import is_alive, wait_until

FILES = {
    "claude": "~/.claude/settings.json",
    "codex": "~/.codex/hooks.json",
    "copilot": "~/.copilot/hooks/agentjail.json",
    "cursor": "~/.cursor/hooks.json",
    "gemini": "~/.gemini/settings.json",
}
SETTINGS = (
    '\ufeff{\r\n\t// mine\r\n\t"z": 1.50,\r\n\t"hooks": {\r\n'
    '\t\t"PreToolUse": [{"hooks": [{"type": "command", "command": "mine"}]}]\r\n\t}\r\n}'
)


def snapshot(box):
    paths = [path for path in box.home.rglob("*") if ".agentjail" not in path.parts]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", FILES)
def test_install_is_idempotent_and_keeps_the_users_file(box, name):
    file = box.write(FILES[name], SETTINGS, 0o640)
    before = snapshot(box)
    box.ctl("install", name).ok()
    installed = snapshot(box)
    assert b"// mine\r\n" in installed[file] and b"1.50" in installed[file]
    assert installed[file.with_name(file.name + ".agentjail-backup")] == before[file]
    assert f"agentjail-hook --agent {name}".encode() in installed[file]
    assert file.stat().st_mode & 0o777 == 0o640
    assert "Already" in box.ctl("install", "--for", name).ok() and snapshot(box) == installed
    box.ctl("uninstall", name).ok()
    assert snapshot(box) == before


def test_uninstall_leaves_nothing_but_the_users_data(box):
    box.write("~/.bashrc", "alias a=b")
    box.mkdir("~/.config/Code/User")
    policy = box.policy("enforcement: enforce\n")
    before = snapshot(box)
    box.ctl("install", "--all", "--shims").ok()
    box.ctl("install", "vscode").ok()
    box.ctl("uninstall").ok()
    assert snapshot(box) == before
    assert list(policy.parent.iterdir()) == [policy]
    assert "Nothing" in box.ctl("uninstall").ok()
    box.shield("mkdir -p ~/.cache/a/b; chmod 555 ~/.cache/a").ok()
    wait_until(lambda: not box.status()["sandboxes"])
    daemon = box.status()["daemon"]["pid"]
    box.ctl("uninstall").ok()
    assert not is_alive(daemon)
    assert {path.name.split("-")[0] for path in policy.parent.iterdir()} == {
        "policy.yaml",
        "audit.db",
    }


def test_uninstall_keeps_later_edits_and_links(box):
    real = box.write("~/dotfiles/claude.json", '{"model": "a"}')
    link = box.link(FILES["claude"], real)
    assert "codex" not in box.ctl("install").ok()
    settings = json.loads(real.read_text()) | {"model": "b"}
    mine = {"type": "command", "command": "log agentjail-hook"}
    settings["hooks"]["PreToolUse"][0]["hooks"].append(mine)
    real.write_text(json.dumps(settings))
    box.ctl("uninstall").ok()
    assert link.is_symlink()
    assert json.loads(real.read_text()) == {
        "model": "b",
        "hooks": {"PreToolUse": [{"hooks": [mine]}]},
    }


def test_installing_from_another_place_replaces_the_hook(box):
    box.ctl("install", "claude").ok()
    moved = shutil.copy(box.programs / "agentjailctl", box.mkdir("~/new place"))
    box.run([moved, "install", "claude"]).ok()
    (group,) = json.loads(box.read(FILES["claude"]))["hooks"]["PreToolUse"]
    assert "new place/agentjail-hook'" in group["hooks"][0]["command"]
    box.ctl("uninstall").ok()
    assert not box.path(FILES["claude"]).exists()


def test_codex_trusts_the_hook_again_after_it_moved_in_the_list(box):
    box.ctl("install", "codex").ok()
    settings = json.loads(box.read(FILES["codex"]))
    settings["hooks"]["PreToolUse"].insert(0, {"hooks": [{"type": "command", "command": "mine"}]})
    box.write(FILES["codex"], json.dumps(settings))
    box.ctl("install", "codex").ok()
    groups = json.loads(box.read(FILES["codex"]))["hooks"]["PreToolUse"]
    assert ["agentjail" in json.dumps(group) for group in groups] == [False, True]
    trust = tomllib.loads(box.read("~/.codex/config.toml"))["hooks"]["state"]
    assert list(trust) == [f"{box.path(FILES['codex'])}:pre_tool_use:1:0"]


@pytest.mark.parametrize("name", ["claude", "codex", "cursor", "gemini"])
def test_uninstall_passes_over_a_broken_file_that_is_not_ours(box, name):
    box.write(FILES[name], "{")
    box.ctl("uninstall").ok()
    assert box.read(FILES[name]) == "{"


@pytest.mark.parametrize(
    "text, cause", [('{\n"a": ', "settings.json:2"), ('{"hooks": 1}', "hooks")]
)
def test_a_broken_file_is_named_and_left_alone(box, text, cause):
    box.write(FILES["claude"], text)
    before = snapshot(box)
    result = box.ctl("install", "claude")
    assert result.status == 1 and cause in result.err and result.err.count("\n") == 1
    assert "unknown agent 'robo'" in box.ctl("install", "codex", "robo").err
    assert snapshot(box) == before


def test_shims_confine_all_but_the_update(box):
    for name in ("claude", "gemini"):
        stand_in(box, name, 'agentjail statusline; echo "${@: -1}"')
    box.ctl("install", "--shims").ok()

    def run(command):
        return box.sh(f". ~/.profile; {command}").ok()

    assert (
        run("claude 'a b'")
        == run("agentjail claude 'a b'")
        == "agentjail: secured (confined)\na b\n"
    )
    assert "UNSECURED" in run("claude update")
    assert "secured" in run("gemini update")  # To Gemini CLI, that is a prompt.
    assert box.sh(". ~/.profile; codex").status == 127


APPROVED = [
    "permish -- ls -l src/*.c",
    "permish --write --quiet -- make --network=none",
    "permish --read-any -- sh -c 'a && b > c'",
    'permish --write -- grep "a; b" file',
]
PROMPTED = [
    *(
        f"permish {flag} -- ls"
        for flag in ("--net", "--full", "--ful", "--write-git", "--write-any")
    ),
    *(
        f"permish --write {flag} -- ls"
        for flag in ("--write-path /", "--workspace /", "--workspace=/")
    ),
    *(f"permish -- ls{rest}" for rest in ("; id", " && id", " | sh", " & id", "\nid", " > ~/a")),
    *(f"permish -- ls {rest}" for rest in ("$(id)", "`id`", '"$(id)"', "<(id)", "\\'; id; \\'")),
    'permish -- ls "\'"; id; "\'"',
    "id; permish -- ls",
]


def test_the_vscode_pattern_approves_one_harmless_call(box):
    assert "autoApprove" in box.ctl("install", "vscode").ok()
    assert not box.path("~/.config").exists()
    file = box.write(
        "~/.config/Code/User/settings.json", '{"chat.tools.terminal.autoApprove": {"a": false}}'
    )
    box.ctl("install", "vscode").ok()
    patterns = json.loads(file.read_text())["chat.tools.terminal.autoApprove"]
    assert patterns.pop("a") is False
    assert "permish --write" in box.read("~/.config/Code/User/prompts/permish.instructions.md")
    (pattern,) = patterns
    script = """const [pattern, ...lines] = process.argv.slice(1);
        console.log(JSON.stringify(lines.filter(l => RegExp(pattern.slice(1, -1)).test(l))))"""
    matched = box.run([shutil.which("node"), "-e", script, pattern, *APPROVED, *PROMPTED]).ok()
    assert json.loads(matched) == APPROVED
