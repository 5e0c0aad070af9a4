"""What a plan's values may be (section 5). No error repeats a value: it may be a secret."""

import re
from typing import Any
from urllib.parse import unquote

NOT_BLANK = r"(?s)\s*\S.*"
TASK_ID = r"[a-zA-Z0-9][a-zA-Z0-9._:-]{0,127}"
MODEL = r"[A-Za-z0-9][A-Za-z0-9._:/-]{0,199}"
UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
REPOSITORY_ID = r"(?!.*[/:]\.{0,2}([/:]|$))[a-zA-Z0-9][a-zA-Z0-9._:/-]{0,255}"
MOUNT_DIR = (
    r"(?!(?i:node_modules$|(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|$)))"
    r"[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9_-])?"
)
CWD = r"(?!/|(.*/)?\.\.(/|$))[^\x00\n]*"
# COMMIT-4: only the node writes Ever-Works trailers.
COMMIT_MESSAGE = r"(?ims)(?!.*^\s*Ever-Works-[\w-]+:)[^\x00\r]{0,1000}"

_UNSAFE = r"[\x00-\x20\x7f-\x9f\\~^:?*\[]"
_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:.]+\])"
_USER = r"(?:\w[\w.-]*@)?"
_URL = rf"(?:https://|ssh://{_USER}){_HOST}(?::\d+)?/(.+)"
_SCP = rf"(?![A-Za-z]:|file:){_USER}{_HOST}:(?!-)/?(.+)"


class Refused(Exception):
    """The job is not run."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Refused(f"invalid job: {what}")


def _plain(segments: list[str]) -> bool:
    return not {"", ".", ".."}.intersection(segments)


def is_clone_url(url: str) -> bool:  # JOB-4
    match = re.fullmatch(_URL, url) or re.fullmatch(_SCP, url)
    if not match or len(url) > 2048 or url != url.strip() or "#" in url:
        return False
    return not re.search(_UNSAFE, match[1]) and _plain(unquote(match[1]).split("/"))


def is_branch(name: str, limit: int) -> bool:
    forbidden = _UNSAFE + r"|^@$|^-|^refs/|\.$|\.\.|@\{|\.lock(/|$)"
    return len(name) <= limit and _plain(name.split("/")) and not re.search(forbidden, name)


def is_env_path(path: str) -> bool:  # JOB-3
    return bool(re.fullmatch(r"(?!-|.*/-)[A-Za-z0-9._/-]{1,200}", path)) and _plain(path.split("/"))


def distinct(names: list[str]) -> bool:
    return len({name.lower() for name in names}) == len(names)


class Fields:
    """Checked access to a JSON object. Null is absent, and unknown fields are ignored (WIRE-4)."""

    def __init__(self, value: Any) -> None:
        require(isinstance(value, dict), "expected an object")
        self.raw: dict[str, Any] = {key: item for key, item in value.items() if item is not None}

    def optional(self, key: str, pattern: str = r"(?s).*") -> str | None:
        return self.text(key, pattern) if key in self.raw else None

    def text(self, key: str, pattern: str = NOT_BLANK) -> str:
        value = self.raw.get(key)
        require(isinstance(value, str) and re.fullmatch(pattern, value), key)
        return str(value)

    def flag(self, key: str, default: bool) -> bool:
        value = self.raw.get(key, default)
        require(isinstance(value, bool), key)
        return bool(value)

    def number(self, key: str, default: float, low: float, high: float) -> float:
        value = self.raw.get(key, default)
        require(type(value) in (int, float) and low <= value <= high, key)
        return float(value)

    def items(self, key: str, limit: int | None = None) -> list[Any]:
        value = self.raw.get(key, [])
        require(isinstance(value, list) and (limit is None or len(value) <= limit), key)
        return list(value)

    def objects(self, key: str, limit: int) -> list["Fields"]:
        return [Fields(item) for item in self.items(key, limit)]

    def names(self, key: str) -> frozenset[str]:
        """Variable names, in upper case. A bad one is dropped and is no error (ENV-5)."""
        texts = (item for item in self.items(key) if isinstance(item, str))
        valid = (text.upper() for text in texts if re.fullmatch(r"(?a)[A-Za-z_]\w{0,127}", text))
        return frozenset(list(dict.fromkeys(valid))[:32])
