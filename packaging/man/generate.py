"""generate.py PROGRAM_DIRECTORY OUTPUT_DIRECTORY: writes the man pages.

Commands and flags come from the programs' own --help, so the pages cannot drift. In a .scd file,
a line `@flags PROGRAM [COMMAND]` stands for those flags, and `@commands` for agentjailctl's tree.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

COMMON_FLAGS = ("-h,--help", "--json", "--no-color")


def escape(text: str) -> str:
    """For scdoc, where some characters also have a meaning at the start of a line."""
    return re.sub(r"^[-.#|:\[\];`]", r"\\\g<0>", re.sub(r"[\\*_]", r"\\\g<0>", text))


def entry(term: str, rest: str, description: str) -> str:
    heading = f"*{escape(term)}* {escape(rest)}".rstrip()
    return heading + (f"\n\t{escape(description)}" if description else "") + "\n\n"


class Programs:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def help(self, program: str, *words: str) -> str:
        argv = [str(self.directory / program), *words, "--help"]
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout

    def flags(self, program: str, *words: str) -> str:
        found = re.findall(r"^  (--[\w-]+)[ =](\S*) +(.*)", self.help(program, *words), re.M)
        if not found:
            raise SystemExit(f"generate.py: {program} --help lists no flag")
        return "".join(entry(*flag) for flag in found)

    def commands(self, *path: str) -> Iterator[str]:
        text = self.help("agentjailctl", *path)
        arguments = section(text, "Positionals")
        if path:
            yield f"## {escape(' '.join([*path, *(name.upper() for name, _, _ in arguments)]))}\n\n"
            yield escape(text.partition("\n")[0]) + ".\n\n"
            for name, _, description in arguments:
                yield entry(name.upper(), "", description) if description else ""
            for name, value, description in section(text, "Options"):
                if name not in COMMON_FLAGS:
                    yield entry(re.sub(r"{.*}", "", name).replace(",", ", "), value, description)
        for name, _, _ in section(text, "Subcommands"):
            yield from self.commands(*path, name.rstrip(","))


def section(text: str, title: str) -> list[tuple[str, str, str]]:
    """The name, value and description of each entry in a section of CLI11's help."""
    found = re.search(rf"^{title}:\n((?:  .*\n)*)", text, re.M)
    entries = []
    # A description starts in column 30, on the next line if that is taken.
    for first, more in re.findall(r"^  (\S.*)\n((?: {30}.*\n)*)", found[1] if found else "", re.M):
        fits = not more and not first[27:28].strip()
        head, description = (first[:28], first[28:]) if fits else (first, more)
        name, _, kind = head.strip().partition(" ")
        choices = re.search(r"{(.*?)}", kind)
        value = choices[1].replace(",", "|") if choices else re.sub(r"[: ].*", "", kind)
        entries.append((name, "" if value == "Excludes" else value, " ".join(description.split())))
    return entries


def main(directory: str, output: str) -> None:
    programs = Programs(Path(directory))
    Path(output).mkdir(parents=True, exist_ok=True)

    def fill(line: re.Match[str]) -> str:
        name, *words = line[1].split()
        return programs.flags(*words) if name == "flags" else "".join(programs.commands())

    for source in Path(__file__).parent.glob("*.scd"):
        page = re.sub(r"^@(.*)\n\n", fill, source.read_text(encoding="utf-8"), flags=re.M)
        with Path(output, source.stem).open("wb") as roff:
            subprocess.run(["scdoc"], input=page.encode(), stdout=roff, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
