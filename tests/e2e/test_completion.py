"""Completion, by agentjailctl and in the three real shells."""

import re

import pytest
from support import machine
from support.terminal import Terminal

SCRIPTS = machine.REPOSITORY / "packaging/completions"
# What is typed, and what a tab makes of it.
CASES = [
    ("agentjailctl pol", "agentjailctl policy"),
    ("agentjailctl audit --verdict de", "agentjailctl audit --verdict deny"),
    ("agentjailctl audit --kind=lau", "agentjailctl audit --kind=launch"),
    ("agentjailctl why read READ", "agentjailctl why read README.md"),
    ("agentjail gem", "agentjail gemini"),
    ("agentjail claude --policy=READ", "agentjail claude --policy=README.md"),
    ("agentjail run --policy=x -- permish --expl", "agentjail run --policy=x -- permish --explain"),
    ("permish --write -- agentjail-netp", "permish --write -- agentjail-netproxy"),
]


def offers(box, *words):
    out = box.ctl("complete", input="".join(word + "\0" for word in words)).ok()
    return [line.split("\t")[0] for line in out.splitlines()]


def typed_with_tab(box, argv, set_up):
    """Yields each case's line after a tab, which the shell shows by running `show` before it."""
    with Terminal(box, argv) as terminal:
        terminal.send(set_up + '; show() { printf "<%s>\\n" "$*"; }; show ready\n')
        terminal.expect("<ready>")
        for typed, _ in CASES:
            terminal.send(typed + "\t\x01show \n")
            terminal.expect("<" + typed.split()[0])
            yield typed.split()[0] + terminal.expect(">")


@pytest.fixture
def scripts(box):
    for script in SCRIPTS.iterdir():
        box.write(box.root / "completions" / script.name, script.read_text())
    return box.root / "completions"


def test_bash(box, scripts):
    set_up = f". /usr/share/bash-completion/bash_completion; . {scripts}/agentjail.bash"
    assert list(typed_with_tab(box, ["bash", "--norc"], set_up)) == [done for _, done in CASES]


def test_zsh(box, scripts):
    # Without the completions for other programs, which take long to read.
    own = "${(M)fpath:#*/Completion/(Base|Zsh|Unix)} ${(M)fpath:#*/Completion}"
    set_up = f"bindkey -e; fpath=({scripts} {own}); autoload compinit; compinit -uD"
    assert list(typed_with_tab(box, ["zsh", "-f"], set_up)) == [done for _, done in CASES]


def test_fish(box, scripts):
    script = f"source {scripts}/agentjail.fish; for line in $argv; complete -C $line; end"
    out = box.run(["fish", "--no-config", "-c", script, *(typed for typed, _ in CASES)]).ok()
    completed = [line.split("\t")[0] for line in out.splitlines()]
    assert completed == [done.split()[-1] for _, done in CASES]


def test_every_command_and_flag_in_the_help_is_offered(box):
    listed = re.findall(r"^  ([a-z]+)\b", box.ctl("--help").ok(), re.MULTILINE)
    assert {"doctor", "policy"} <= set(listed) == set(offers(box, "agentjailctl", ""))
    assert set(offers(box, "agentjail", "")) >= {*listed, "claude", "run", "bypass"}
    for command in (["permish"], ["agentjail", "run"], ["agentjail", "bypass"], ["agentjail-hook"]):
        flags = re.findall(r"^  (--[\w-]+)", box.run([*command, "--help"]).ok(), re.MULTILINE)
        assert flags and offers(box, *command, "--") == [*flags, "--help"]
    assert not box.path("~/.agentjail").exists()


@pytest.mark.parametrize(
    "words, expected",
    [
        (["agentjailctl", "daemon", "st"], ["start", "stop", "status"]),
        (["agentjail", "why", "run", "--agent", "cod"], ["codex"]),
        (["agentjailctl", "install", "claude", "v"], ["vscode"]),
        (["/usr/bin/permish", "--workspace", ""], [":files"]),
        (["agentjail", "nonsense", ""], []),
        (["rm", ""], []),
        (["agentjailctl", "\xff\n{", "--=", "--"], ["--help", "--json", "--no-color", "--version"]),
        (["agentjail"], []),
        ([], []),
    ],
)
def test_offers(box, words, expected):
    assert offers(box, *words) == expected
