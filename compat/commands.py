"""Records a release's commands and flags, and tries them on today's programs.

Each line is tried with `--help` after it. Clap reads from left to right, so it refuses an unknown
flag or a bad value first, and otherwise prints help and exits before the program does any work.
Unlike comparing help texts, this accepts a flag that lives on as a hidden alias.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from .process import CannotCheck, run

COMMAND = re.compile(r"^  ([a-z][a-z-]*)(?:  |$)", re.MULTILINE)
FLAG = re.compile(r"^ {2,6}(?:(-\w), )?(--[a-z-]+)( <)?", re.MULTILINE)
POSITIONAL = re.compile(r"^  [<\[][A-Z_]+[>\]](\.\.\.)?", re.MULTILINE)
POSSIBLE_VALUES = re.compile(r"\[possible values: (.*)\]")

# A value that is not enumerated is recorded as the first of these that the release accepts.
SAMPLES = ["sample", "60", "8", "1024", "1/2", "https://fleet.example"]


def refused(lines: list[str], directory: Path) -> list[str]:
    """Each recorded line that the programs in `directory` do not accept, and why."""
    found = []
    for line in lines:
        program, *words = line.split(" ")
        if not (directory / program).exists():
            raise CannotCheck(f"{program} has not been built")

        answer = ask(directory / program, words)
        is_bare_command = len(words) == 1 and words[0] not in SAMPLES and not words[0].startswith("-")
        if answer.returncode != 0:
            reason, _, _ = answer.stderr.partition("\n")
            found.append(f"{line}: {reason}")
        elif is_bare_command and answer.stdout == ask(directory / program, []).stdout:
            # The canary takes an unknown command for a filter, and prints its general help.
            found.append(f"{line}: this is no longer a command")
    return found


def record(programs: list[str], directory: Path) -> list[str]:
    lines = []
    for program in programs:
        lines += [" ".join([program, *words]) for words in uses(directory / program, [])]
    return sorted(lines)


def uses(program: Path, command: list[str]) -> list[list[str]]:
    """One list of arguments for each flag, enumerated value and subcommand of `command`."""
    text = ask(program, command).stdout
    found = [command]

    for short, long, takes_value in FLAG.findall(text):
        for flag in filter(None, [short, long]):
            if takes_value:
                # With `=`, a flag that stops taking a value cannot leave it behind as a filter.
                prefix = f"{flag}="
                found += [[*command, prefix + value] for value in values(program, command, prefix)]
            else:
                found.append([*command, flag])

    given = command
    for repeats in POSITIONAL.findall(section(text, "Arguments")):
        accepted = values(program, given, "")
        found += [[*given, value, value] if repeats else [*given, value] for value in accepted]
        given = [*given, accepted[0]]

    for name in COMMAND.findall(section(text, "Commands")):
        # Clap's own `help` command takes no `--help`.
        if name != "help":
            found += uses(program, [*command, name])
    return found


def values(program: Path, command: list[str], prefix: str) -> list[str]:
    """Every value of an enumerated argument, or one of any other."""
    for sample in SAMPLES:
        answer = ask(program, [*command, prefix + sample])
        if answer.returncode == 0:
            return [sample]
        # The refusal lists even the values that the help leaves out.
        if listed := POSSIBLE_VALUES.search(answer.stderr):
            return listed[1].split(", ")
    raise CannotCheck(f"`{program.name} {' '.join(command)} {prefix}` accepts none of the samples")


def section(text: str, heading: str) -> str:
    found = re.search(rf"^{heading}:\n(.*?)(?=^\S|\Z)", text, re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


def ask(program: Path, words: list[str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as empty:
        return run([program, *words, "--help"], Path(empty), {"NO_COLOR": "1"})
