"""Runs the tools that the checks rely on."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class CannotCheck(Exception):
    """A check could not be made, which says nothing about compatibility."""


def run(
    command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs `command` to its end, with `env` added to this process's environment."""
    return subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )


def output(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None) -> str:
    """What a command that must succeed printed."""
    ran = run(command, cwd, env)
    if ran.returncode != 0:
        raise CannotCheck(f"`{command[0]} {command[1]}` failed:\n{ran.stderr}")
    return ran.stdout
