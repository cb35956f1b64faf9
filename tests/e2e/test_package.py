"""The Debian package, made from the build under test. tests/fresh_root installs it for real."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import machine


def output(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def package(run_directory):
    script = machine.REPOSITORY / "scripts/package"
    env = os.environ | {"DEBFULLNAME": "A Name", "DEBEMAIL": "a@example.test"}
    made = output(script, "--build", machine.BUILD, "--output", run_directory / "a b", env=env)
    return Path(made.strip())


@pytest.fixture(scope="module")
def tree(package, run_directory):
    output("dpkg-deb", "--raw-extract", package, run_directory / "unpacked")
    return run_directory / "unpacked"


def page(tree, name):
    env = {"PATH": machine.SYSTEM_PATH, "MANWIDTH": "400", "LC_ALL": "C"}
    return output("man", "--local-file", tree / f"usr/share/man/man1/{name}.1.gz", env=env)


def test_lintian_finds_nothing(package):
    assert output("lintian", "--allow-root", "--fail-on", "error,warning", package) == ""


def test_the_packaged_programs_confine(box, tree):
    box.env["PATH"] = f"{tree}/usr/bin:{machine.SYSTEM_PATH}"
    box.refused("cat ~/.ssh/id_rsa")
    assert box.run(["permish", "--", "cat", "README.md"]).ok() == "hello\n"


def test_it_holds_every_part(tree, programs):
    names = {program.name for program in programs.iterdir()}
    assert {program.name for program in (tree / "usr/bin").iterdir()} == names
    wanted = [f"share/man/man1/{name}.1.gz" for name in names]
    wanted += [f"lib/systemd/user/agentjail.{kind}" for kind in ("socket", "service")]
    wanted += ["share/agentjail/apparmor/agentjail", "share/zsh/vendor-completions/_agentjail"]
    wanted += ["share/doc/agentjail/docs/audit.md", "share/doc/agentjail/CHANGELOG.md"]
    for name in ("agentjail", "agentjailctl", "permish"):
        wanted.append(f"share/bash-completion/completions/{name}")
        wanted.append(f"share/fish/vendor_completions.d/{name}.fish")
    assert [path for path in wanted if not (tree / "usr" / path).exists()] == []
    control = (tree / "DEBIAN/control").read_text()
    assert re.search(r"^Depends: .*libgrpc\+\+", control, re.M)
    assert "Maintainer: A Name <a@example.test>" in control


def test_man_pages_name_every_command_and_flag(box, tree):
    text = page(tree, "agentjailctl")
    for command in re.findall(r"^  ([a-z]+)\b", box.ctl("--help").ok(), re.M):
        assert re.search(rf"^   {command}\b", text, re.M), command
    assert re.search(r"policy set KEY VALUE\s+Set a key", text)
    assert re.search(r"--verdict, --action allow\|ask\|deny", text)
    for name, command in (("permish", ["permish"]), ("agentjail", ["agentjail", "run"])):
        flags = re.findall(r"^  (--[\w-]+)", box.run([*command, "--help"]).ok(), re.M)
        text = page(tree, name)
        assert flags and [flag for flag in flags if flag not in text] == []


def test_the_profile_is_loaded_only_where_apparmor_can_parse_it(needs_root, tree, tmp_path):
    """/etc is the test run's copy, and AppArmor's programs are stand-ins."""
    for name in ("aa-enabled", "apparmor_parser"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@"\n')
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{machine.SYSTEM_PATH}"}
    profile, abi = Path("/etc/apparmor.d/agentjail"), Path("/etc/apparmor.d/abi/4.0")
    for file in (profile, abi):
        file.unlink(missing_ok=True)
    assert output(tree / "DEBIAN/postinst", "configure", env=env) == ""
    assert not profile.is_symlink()

    abi.parent.mkdir(parents=True, exist_ok=True)
    abi.touch()
    assert f"parser -r -T -W {profile}" in output(tree / "DEBIAN/postinst", "configure", env=env)
    assert (tree / profile.readlink().relative_to("/")).is_file()
    output(tree / "DEBIAN/postrm", "remove", env=env)
    assert not profile.is_symlink()

    profile.write_text("the administrator's")
    output(tree / "DEBIAN/postinst", "configure", env=env)
    output(tree / "DEBIAN/postrm", "purge", env=env)
    assert profile.read_text() == "the administrator's"


@pytest.mark.parametrize("arguments", [["rpm"], ["--build"], ["--build=/nonexistent"]])
def test_bad_usage(arguments):
    script = machine.REPOSITORY / "scripts/package"
    result = subprocess.run([script, *arguments], capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.count("\n") == 1
