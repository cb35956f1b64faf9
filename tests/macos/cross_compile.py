"""Compiles for aarch64-macos every source that meson picks for a Mac, with zig, and checks that
each program would find its symbols. Nothing is linked, since Debian's libraries are Linux's.

Usage: tests/macos/compile [WORD...]    With words, only the objects whose path holds one.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("AGENTJAIL_MACOS_BUILD", ROOT / "build-macos")).resolve()
TOOLS = Path(os.environ.get("AGENTJAIL_TEST_TOOLS", "/var/tmp/agentjail-test-tools"))
PROGRAMS = ["client/agentjail", "client/ctl/agentjailctl", "daemon/agentjail-daemon"]

# A Mac has these in its own form, or not at all.
LINUX_PACKAGES = ["libc6-dev", "linux-libc-dev", "libmnl-dev", "libnftnl-dev", "libseccomp-dev"]
OURS = re.compile(r"__Z(?:GV|T[CHISTVW]|T[hv][n0-9_]+)?Z?N[KRO]*9agentjail")


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def link_portable_headers(directory: Path) -> None:
    """Fills `directory` with links to the libraries' headers, and to none of Linux's."""
    architecture = Path("/usr/include", output("g++", "-print-multiarch").strip())
    linux = {Path(line) for line in output("dpkg-query", "-L", *LINUX_PACKAGES).splitlines()}
    linux |= {Path("/usr/include/c++"), architecture / "c++"}
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    split = {entry.name for entry in architecture.iterdir()}
    for entry in [*Path("/usr/include").iterdir(), *architecture.iterdir()]:
        if entry in linux:
            continue
        if entry.is_dir() and entry.name in split:  # OpenSSL has a part in each.
            (directory / entry.name).mkdir(exist_ok=True)
            links = {directory / entry.name / part.name: part for part in entry.iterdir()}
        else:
            links = {directory / entry.name: entry}
        for link, target in links.items():
            if not link.is_symlink():
                link.symlink_to(target)


def configure(zig: Path) -> None:
    for name in ("CPATH", "LIBRARY_PATH", "CXX", "CXXFLAGS", "LDFLAGS"):
        os.environ.pop(name, None)
    os.environ["PATH"] = f"{HERE}:{os.environ['PATH']}"
    os.environ["ZIG"] = str(zig)
    # So that ccache serves every checkout, until zig or its wrapper changes.
    os.environ["CCACHE_BASEDIR"] = str(ROOT)
    compiler = output(zig, "version") + (HERE / "cxx").read_text()
    os.environ["CCACHE_COMPILERCHECK"] = f"string:{hashlib.sha256(compiler.encode()).hexdigest()}"
    os.environ["ZIG_GLOBAL_CACHE_DIR"] = os.environ["ZIG_LOCAL_CACHE_DIR"] = str(BUILD / "zig")
    os.environ["PORTABLE_HEADERS"] = os.environ["BOOST_INCLUDEDIR"] = str(BUILD / "include")
    os.environ["BOOST_LIBRARYDIR"] = str(BUILD / "include")  # Only its headers are used.
    link_portable_headers(BUILD / "include")
    if (BUILD / "build.ninja").exists():
        subprocess.run(["ninja", "-C", BUILD, "build.ninja"], check=True)
        return
    options = ["-Dbuildtype=plain", "-Doptimization=0", "-Dwerror=true"]
    cross_file = HERE / "aarch64-macos.ini"
    argv = ["meson", "setup", str(BUILD), str(ROOT), f"--cross-file={cross_file}", *options]
    setup = subprocess.run(argv, capture_output=True, text=True)
    if setup.returncode != 0:
        sys.exit(setup.stdout + setup.stderr)


def inputs_of(target: str) -> Iterator[str]:
    """What ninja links into a program or an archive."""
    listing = output("ninja", "-C", BUILD, "-t", "query", target).split("\n  outputs:")[0]
    for line in listing.splitlines()[2:]:
        name = line.strip("| ")
        if name.endswith(".a") and not name.startswith("/"):
            yield from inputs_of(name)
        elif name.endswith((".o", ".a", ".so")):
            yield name


def named_libraries(program: str) -> set[str]:
    """Those that its link command gives as -lNAME, less Linux's own."""
    command = output("ninja", "-C", BUILD, "-t", "commands", "-s", program)
    names = set(re.findall(r"(?<= -l)\S+", command)) - {"atomic", "dl", "m", "pthread", "rt"}
    return {output("g++", f"-print-file-name=lib{name}.so").strip() for name in names}


def symbols(tool: str, option: str, files: Iterable[str | Path]) -> set[str]:
    paths = [BUILD / file for file in files]
    argv = [tool, "--extern-only", "--format=just-symbols", *option.split(), *map(str, paths)]
    return set(subprocess.run(argv, capture_output=True, text=True).stdout.split())


def system_symbols(zig: Path) -> set[str]:
    """What macOS's C library exports, from zig's list."""
    library = re.findall(r'lib_dir"?\s*[=:]\s*"([^"]+)"', output(zig, "env"))[0]
    return set(re.findall(r"\b_[\w$]+", Path(library, "libc/darwin/libSystem.tbd").read_text()))


def missing_symbols(parts: list[str], system: set[str]) -> list[str]:
    """Our own, and C functions that neither macOS nor a library of the program has."""
    objects = [part for part in parts if part.endswith(".o")]
    wanted = symbols("llvm-nm", "--undefined-only", objects)
    if not any(map(OURS.match, wanted)):
        return ["(llvm-nm found no symbols)"]
    wanted -= symbols("llvm-nm", "--defined-only", objects) | system
    libraries = symbols("nm", "--defined-only", [part for part in parts if part.endswith(".a")])
    libraries |= symbols(
        "nm", "--defined-only -D", [part for part in parts if part.endswith(".so")]
    )
    wanted -= {"_" + name.split("@")[0] for name in libraries}
    # Those with more underscores are C++ libraries', or the compiler's own.
    return sorted(name for name in wanted if OURS.match(name) or re.match("_[a-zA-Z]", name))


def main(words: list[str]) -> int:
    zig = shutil.which("zig", path=f"{TOOLS}/zig/bin:{os.environ['PATH']}")
    if zig is None or shutil.which("llvm-nm") is None:
        sys.exit("this needs zig, from conda-forge, and llvm-nm; run scripts/test --only macos")
    configure(Path(zig))
    units = json.loads((BUILD / "compile_commands.json").read_text())
    objects = [unit["output"] for unit in units]
    objects = [name for name in objects if not words or any(word in name for word in words)]
    jobs = os.environ.get("AGENTJAIL_MACOS_JOBS", "1")
    run = ["ninja", "-C", str(BUILD), "-k0", f"-j{jobs}", *objects]
    log = subprocess.run(run, stdout=subprocess.PIPE, text=True)
    broken = set(re.findall(r"^FAILED: (?:\[code=\d+\] )?(\S+)", log.stdout, re.MULTILINE))
    verdicts = {name: name not in broken and (BUILD / name).exists() for name in objects}
    if log.returncode != 0:
        print(re.sub(r"^(\[\d+/\d+\]|.*\bcxx ).*\n", "", log.stdout, flags=re.MULTILINE))
        verdicts["ninja"] = False
    elif not words:
        system = system_symbols(Path(zig))
        for program in PROGRAMS:
            missing = missing_symbols(
                sorted({*inputs_of(program), *named_libraries(program)}), system
            )
            for name in output("c++filt", "-_", *missing).splitlines() if missing else []:
                print(f"{program} lacks {name}")
            verdicts[program] = not missing
    passed = sum(verdicts.values())
    print(f"{passed} passed, {len(verdicts) - passed} failed")
    return 0 if passed and passed == len(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
