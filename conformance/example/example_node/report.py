"""What a result may say, what it must admit, and how large it may be (section 14)."""

from collections.abc import Iterable
from pathlib import Path

from api import Json, compact

_GAPS = {
    "process-containment": "The run is an ordinary process, with all of the owner's access.",
    "network-egress": "The run can connect to any host.",
    "session-home": "The run can read and change the CLI's login.",
}


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted((s for s in secrets if len(s) >= 8), key=len, reverse=True)

    def mask(self, text: str) -> str:  # RESULT-3
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text


def tail(text: str, size: int) -> str:
    return text.encode()[-size:].decode(errors="ignore")


def containment(session_home: Path) -> Json:  # GAP-1, GAP-2
    return {
        "executionPath": "ordinary",
        "isolatedHome": True,
        "localSessionHome": str(session_home),
        "downgrades": [{"control": name, "reason": reason} for name, reason in _GAPS.items()],
    }


def fit(result: Json) -> Json:  # RESULT-2
    texts = [(result, "failureReason"), (result.get("model") or {}, "summary")]
    for phase in ("setup", "steps", "checks"):
        texts += [(outcome, "logTail") for outcome in result.get(phase, [])]
    while len(compact(result)) > 256 * 1024:
        owner, key = max(texts, key=lambda text: len(text[0].get(text[1]) or ""))
        if not owner.get(key):
            raise ValueError("the result is too large")
        owner[key] = owner[key][(len(owner[key]) + 1) // 2 :]
    return result
