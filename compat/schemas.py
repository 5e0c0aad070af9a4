"""Proves that a release's fixtures leave out nothing that its own JSON Schemas describe.

The Rust tests show that today's code reads all of each fixture. This shows that there is no more
to read, and keeps anyone from passing those tests by trimming a fixture.
"""

import json
import tomllib
from pathlib import Path
from typing import Any

from .config import Release

Schema = dict[str, Any]


def unused(release: Release, source: Path) -> list[str]:
    payloads = Coverage(json.loads((source / "payloads/payload.schema.json").read_bytes()))
    for file in (release.folder / "payloads").glob("*.toml"):
        if file.name != "expected-failures.toml":
            payloads.add(tomllib.loads(file.read_text(encoding="utf-8")))

    reports = Coverage(json.loads((source / "canary/report.schema.json").read_bytes()))
    for file in release.folder.glob("*-report.json"):
        reports.add(json.loads(file.read_bytes()))

    # A report's other enumerations are those of payloads.
    values = [value for value in reports.unused_values() if value.startswith(("Verdict", "Who"))]
    return [
        *(f"no payload has {what}" for what in payloads.unused_keys() + payloads.unused_values()),
        *(f"no report has {what}" for what in reports.unused_keys() + values),
    ]


class Coverage:
    """The keys and enumerated values of one schema, and those of them that documents have used."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.definitions: dict[str, Schema] = {schema["title"]: schema, **schema["$defs"]}
        self.used: set[str] = set()

    def add(self, document: Any) -> None:
        self._walk(self.schema["title"], self.schema, document)

    def unused_keys(self) -> list[str]:
        keys = [key for name, node in self.definitions.items() for key in keys_of(name, node)]
        return [key for key in keys if key not in self.used]

    def unused_values(self) -> list[str]:
        values = [
            f"{name} = {value}"
            for name, node in self.definitions.items()
            for choice in choices(node)
            for value in constants(choice)
        ]
        return [value for value in values if value not in self.used]

    def _walk(self, place: str, schema: Schema, value: Any) -> None:
        for choice in choices(schema):
            if "$ref" in choice:
                name = choice["$ref"].removeprefix("#/$defs/")
                self._walk(name, self.definitions[name], value)
            elif isinstance(value, list) and "items" in choice:
                for element in value:
                    self._walk(place, choice["items"], element)
            elif isinstance(value, dict):
                self._walk_table(place, choice, value)
            elif value in constants(choice):
                self.used.add(f"{place} = {value}")

    def _walk_table(self, place: str, schema: Schema, table: dict[str, Any]) -> None:
        if step_name(schema) not in (None, table.get("do")):
            return
        for key, value in table.items():
            child = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            # An empty value is also what a reader that ignores the key would end up with.
            is_empty = value is None or value is False or value in ("", [], {})
            if isinstance(child, dict) and not is_empty:
                self.used.add(key_name(place, schema, key))
                self._walk(key_name(place, schema, key), child, value)


def keys_of(place: str, schema: Schema) -> list[str]:
    keys = []
    for choice in choices(schema):
        for key, child in choice.get("properties", {}).items():
            name = key_name(place, choice, key)
            keys += [name, *keys_of(name, child)]
    return keys


def key_name(place: str, schema: Schema, key: str) -> str:
    """Such as `Job.mount` or `Step.write.append`."""
    return ".".join(filter(None, [place, step_name(schema), key]))


def step_name(schema: Schema) -> str | None:
    name: str | None = schema.get("properties", {}).get("do", {}).get("const")
    return name


def choices(schema: Schema) -> list[Schema]:
    return list(schema.get("oneOf") or schema.get("anyOf") or [schema])


def constants(schema: Schema) -> list[str]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", []))
