"""Setup commands, steps and acceptance checks (section 6)."""

from dataclasses import dataclass
from pathlib import Path

import environment
import process
from api import Json
from lease import Lease
from plan import Command
from report import Masker, tail


@dataclass(frozen=True)
class Runner:
    roots: dict[str | None, Path]  # By mountDir.
    grants: frozenset[str]
    lease: Lease
    masker: Masker

    def phase(self, commands: list[Command]) -> tuple[list[Json], list[str]]:
        """Run every command (RUN-1). Returns the outcomes, and the required ones' failures."""
        outcomes = [self._run(command) for command in commands]
        failures = [
            f"{command.id}: {outcome['status']}"
            for command, outcome in zip(commands, outcomes, strict=True)
            if command.required and outcome["status"] != "green"
        ]
        return outcomes, failures

    def _run(self, command: Command) -> Json:
        cwd = self.roots[command.mount_dir] / command.cwd
        if cwd.is_dir() and cwd.resolve() == cwd:  # RUN-6
            # ENV-4: a command that the repository declared gets no grants.
            grants = frozenset() if command.id.startswith("repo/") else self.grants
            env = environment.build(command.passthrough, grants)
            argv = ["/bin/sh", "-c", f"exec 2>&1\n{command.command}"]
            done = process.run(argv, cwd, env, command.timeout, self.lease)
        else:
            done = process.Exit("error", stderr="cwd is missing or passes through a link")
        return {
            "id": command.id,
            "status": done.status,
            "exitCode": done.code,
            "durationMs": done.duration_ms,
            "logTail": tail(self.masker.mask(done.stdout + done.stderr), command.tail_bytes),
        }
