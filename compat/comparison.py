"""Compares a release's listing with today's."""

from .process import CannotCheck
from .surface import type_names


def breaks(released: list[str], current: list[str], format_types: set[str]) -> list[str]:
    """Each released fact that is no longer true, with what is now said of the same subject."""
    if unknown := format_types - type_names(released) - type_names(current):
        raise CannotCheck(f"compat.toml names what is not a listed type: {', '.join(sorted(unknown))}")

    still_true = set(current)
    added = additions(released, current)
    found = []
    for fact in released:
        if fact in still_true:
            continue
        subject, statement = fact.split(": ", 1)
        now = [other.split(": ", 1)[1] for other in added if other.startswith(f"{subject}: ")]
        if not has_only_grown(subject, statement, now, format_types):
            found.append("\n".join([f"lost {fact}", *(f" now {subject}: {other}" for other in now)]))
    return found


def additions(released: list[str], current: list[str]) -> list[str]:
    known = set(released)
    return [fact for fact in current if fact not in known]


def has_only_grown(subject: str, statement: str, now: list[str], format_types: set[str]) -> bool:
    """Whether a list of fields or variants differs only by an addition that is allowed."""
    if statement.startswith("fields "):
        # Each field has a line of its own, and each variant is in its enum's list, so a loss shows
        # there. A unit or a tuple cannot grow without breaking every use of it.
        enum = subject.rpartition("::")[0]
        return statement.startswith("fields {") and (subject in format_types or enum in format_types)

    if statement.startswith("variants ") and (subject in format_types or statement.endswith("..")):
        before = variants(statement)
        for other in now:
            if other.startswith("variants "):
                return [name for name in variants(other) if name in before] == before
    return False


def variants(statement: str) -> list[str]:
    return statement.removeprefix("variants ").split(", ")
