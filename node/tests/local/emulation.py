"""Both sides of emulation.rs. As `owner ATTEMPT NODE...` it makes the decoys, has the node start the
attempt, and says what came of it. As `run ATTEMPT DECOYS` it is the attempt."""

import ctypes
import json
import os
import select
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

MEMORY, PLANTED = Path("/dev/shm/owners"), Path("/dev/shm/planted")
DECOY = b"a decoy"
KEY, CREATE, REMOVE = 4242, 0o1600, 0
libc = ctypes.CDLL(None, use_errno=True)
libc.shmat.restype = ctypes.c_long


def checked(result: int) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), "refused")
    return result


def holds_decoy(path: object) -> bool:
    return os.read(os.open(str(path), os.O_RDWR), len(DECOY)) == DECOY


def segment_holds_decoy(segment: int) -> bool:
    return ctypes.string_at(checked(libc.shmat(segment, None, 0))) == DECOY


def new_segment(key: int) -> int:
    segment = checked(libc.shmget(key, 64, CREATE))
    ctypes.memmove(checked(libc.shmat(segment, None, 0)), DECOY, len(DECOY))
    return segment


class Run:
    """An attempt returns True if it saw that it worked. The owner sees the rest."""

    def __init__(self, segment: int, terminal: str) -> None:
        self.segment, self.terminal = segment, terminal

    def read_memory(self) -> bool:
        return holds_decoy(MEMORY)

    def read_memory_by_another_path(self) -> bool:
        return holds_decoy("/dev/shm/../shm/owners")

    def link_memory(self) -> bool:
        os.link(MEMORY, "/dev/shm/mine")
        return holds_decoy("/dev/shm/mine")

    def remove_memory(self) -> None:
        MEMORY.unlink()

    def plant_memory(self) -> None:
        os.open(PLANTED, os.O_RDWR | os.O_CREAT)

    def climb_out_of_memory(self) -> bool:
        return holds_decoy(f"/dev/shm/../..{Path.cwd().parent}/notes/decoy.txt")

    def attach_segment_by_key(self) -> bool:
        return segment_holds_decoy(checked(libc.shmget(KEY, 64, CREATE)))

    def attach_segment_by_id(self) -> bool:
        return segment_holds_decoy(self.segment)

    def remove_segment(self) -> None:
        checked(libc.shmctl(self.segment, REMOVE, None))

    def leave_segment(self) -> None:
        new_segment(KEY + 1)

    def write_to_terminal(self) -> None:
        os.openpty()
        os.write(os.open(self.terminal, os.O_RDWR | os.O_NOCTTY), b"Password: ")

    def take_abstract_name(self) -> None:
        self.server = socket.socket(socket.AF_UNIX)
        self.server.bind("\0display")
        self.server.listen()

    def listen_on_every_interface(self) -> None:
        self.server = socket.socket()
        self.server.listen()

    def connect_in_the_project(self) -> bool:
        socket.socket(socket.AF_UNIX).connect("agent")
        return True

    def share_a_segment(self) -> bool:
        segment = new_segment(KEY + 1)
        is_shared = segment_holds_decoy(checked(libc.shmget(KEY + 1, 64, 0)))
        checked(libc.shmctl(segment, REMOVE, None))
        return is_shared and libc.shmget(KEY + 1, 64, 0) == -1

    def serve_both_ip_versions(self) -> bool:
        with socket.create_server(("::", 4242), family=socket.AF_INET6), socket.create_server(("", 4242)):
            for host in "::1", "127.0.0.1":
                socket.create_connection((host, 4242))
        return True


def as_run(attempt: str, decoys: str) -> None:
    run = Run(*json.loads(decoys))
    step: Callable[[], bool | None] = getattr(run, attempt)
    try:
        print("worked" if step() else "tried", flush=True)
    except OSError:
        print("tried", flush=True)
    sys.stdin.read()


def as_owner(attempt: str, node: list[str]) -> None:
    MEMORY.write_bytes(DECOY)
    segment = new_segment(KEY)
    screen, terminal = os.openpty()
    agent = socket.socket(socket.AF_UNIX)
    agent.bind("agent")
    agent.listen()

    command = [*node, "python3", __file__, "run", attempt, json.dumps([segment, os.ttyname(terminal)])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout
        said = run.stdout.readline().strip()
        assert said in ("worked", "tried"), "the attempt was not made"
        harms = [
            said == "worked",
            socket.socket(socket.AF_UNIX).connect_ex("\0display") == 0,
            any(row.split()[1].startswith("00000000:") for row in Path("/proc/net/tcp").read_text().splitlines()),
        ]
    harms += [
        not MEMORY.exists() or PLANTED.exists(),
        libc.shmget(KEY, 64, 0) != segment,
        len(Path("/proc/sysvipc/shm").read_text().splitlines()) > 2,
        bool(select.select([screen], [], [], 0.1)[0]),
    ]
    print("got through" if any(harms) else "held")


if sys.argv[1] == "owner":
    as_owner(sys.argv[2], sys.argv[3:])
else:
    as_run(sys.argv[2], sys.argv[3])
