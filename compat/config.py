"""`compat.toml`, and the releases that it names."""

import os
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

from .process import CannotCheck, output, run

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
TARGET = (ROOT / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()


@dataclass
class Release:
    name: str
    commit: str
    callers: list[str]

    @property
    def folder(self) -> Path:
        """Where its listings and fixtures are kept."""
        return HERE / "releases" / self.name

    @property
    def scratch(self) -> Path:
        return TARGET / "compat" / self.name

    def unpack(self) -> Path:
        """Writes out the release's source afresh, and returns its root."""
        if run(["git", "cat-file", "-e", f"{self.commit}^{{commit}}"], ROOT).returncode != 0:
            raise CannotCheck(
                f"this clone lacks the released commit {self.commit}. If it is shallow, run "
                "`git fetch --unshallow`, or check out with `fetch-depth: 0`."
            )

        source = self.scratch / "source"
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir(parents=True)
        archive = self.scratch / "source.tar"
        output(["git", "archive", "--output", archive, self.commit], ROOT)
        output(["tar", "-xf", archive], source)
        return source

    def read(self, listing: str) -> list[str]:
        path = self.folder / listing
        if not path.exists():
            raise CannotCheck(f"{path.relative_to(ROOT)} is missing; run `ci/compat --record`")
        return path.read_text(encoding="utf-8").splitlines()

    def write(self, listing: str, lines: list[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / listing).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        print(f"{self.name}: wrote {len(lines)} lines to {listing}")


@dataclass
class Config:
    libraries: list[str]
    programs: list[str]
    releases: list[Release]
    format_types: set[str]

    @staticmethod
    def load() -> "Config":
        file = tomllib.loads((HERE / "compat.toml").read_text(encoding="utf-8"))
        return Config(
            libraries=file["libraries"],
            programs=file["programs"],
            releases=[Release(**release) for release in file["release"]],
            format_types={name for group in file["format"] for name in group["types"]},
        )
