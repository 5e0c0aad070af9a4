"""Running one program of the run, within its time limit and the lease."""

import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from typing import IO

from lease import Lease

_KEPT_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class Exit:
    status: str  # green, red, timeout or error
    code: int | None = None
    duration_ms: int = 0
    stdout: str = ""
    stderr: str = ""


class _Tail(threading.Thread):
    """Reads a pipe to its end and keeps the last of it (RUN-5)."""

    def __init__(self, pipe: IO[bytes] | None) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self._data = bytearray()
        self.start()

    def run(self) -> None:
        while self._pipe and (chunk := os.read(self._pipe.fileno(), 65536)):
            self._data += chunk
            del self._data[:-_KEPT_BYTES]

    def text(self) -> str:
        self.join(2)  # A process that left the group may hold the pipe open for ever.
        return bytes(self._data).decode(errors="replace")


def run(
    argv: list[str], cwd: Path, env: dict[str, str], timeout: float, lease: Lease, stdin: str = ""
) -> Exit:
    lease.check()
    started = time.monotonic()
    with tempfile.TemporaryFile() as source:  # Unlike a pipe, a file cannot block the node.
        source.write(stdin.encode())
        source.seek(0)
        try:
            child = Popen(
                argv, cwd=cwd, env=env, stdin=source, stdout=PIPE, stderr=PIPE, process_group=0
            )
        except (OSError, ValueError) as error:
            return Exit("error", stderr=str(error))
    stdout = _Tail(child.stdout)
    stderr = _Tail(child.stderr)
    code = None
    try:
        while code is None and time.monotonic() - started < timeout:
            lease.check()  # LEASE-3, LEASE-4: losing the lease kills the run.
            with suppress(TimeoutExpired):
                code = child.wait(0.2)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # RUN-4
        child.wait()
    if code is None:
        status = "timeout"
    else:
        status = "green" if code == 0 else "red"
    duration_ms = int((time.monotonic() - started) * 1000)
    exit_code = None if code is None or code < 0 else code
    return Exit(status, exit_code, duration_ms, stdout.text(), stderr.text())
