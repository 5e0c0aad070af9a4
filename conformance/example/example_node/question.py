"""The model's question for the owner (section 12)."""

import re
from contextlib import suppress
from pathlib import Path

from api import Json

_FILE = ".ever-works/QUESTION.md"
_MAX_FILE = 64 * 1024
_MAX_TEXT = 300
_MAX_CONTEXT = 6 * 1024
_ESCAPES_AND_CONTROLS = r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]"


def discard(roots: dict[str | None, Path]) -> None:
    for root in roots.values():
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            (root / _FILE).unlink()


def collect(roots: dict[str | None, Path]) -> Json | None:  # ASK-1
    found = [(mount_dir, _read(root / _FILE)) for mount_dir, root in roots.items()]
    discard(roots)  # ASK-2: a question is never committed.
    return next((asked | {"mountDir": mount_dir} for mount_dir, asked in found if asked), None)


def _read(path: Path) -> Json | None:
    if path.is_symlink() or not path.is_file():  # ASK-3: a link could lead to the owner's files.
        return None
    with open(path, "rb") as file:
        text = file.read(_MAX_FILE).decode("utf-8-sig", errors="replace")
        unread = bool(file.read(1))
    lines = re.sub(_ESCAPES_AND_CONTROLS, "", re.sub(r"\r\n?", "\n", text)).split("\n")
    for index, line in enumerate(lines):
        if title := re.sub(r"^#{1,6}", "", line.strip()).strip():
            opening = [title] if len(title) > _MAX_TEXT else []
            context = "\n".join(opening + lines[index + 1 :]).strip().encode()
            return {
                "text": title[:_MAX_TEXT],
                "context": context[:_MAX_CONTEXT].decode(errors="ignore") or None,
                "truncated": unread or len(context) > _MAX_CONTEXT,
            }
    return None
