"""What `ci/mutants` and `ci/requirements` share: reading mutants, and making their edits."""

import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
REFERENCE = Path("node")
EXAMPLE = Path("conformance/example")


@dataclass(frozen=True)
class Edit:
    file: str
    find: str
    replace: str


@dataclass(frozen=True)
class Mutant:
    target: str  # The control that it weakens, or the requirement that it breaks.
    breaks: str  # This and `case` are empty for a control.
    case: str
    tier: str
    edits: tuple[Edit, ...]

    def __str__(self) -> str:
        return f"{self.target}: {self.breaks}".rstrip()

    def edited(self, source: Path) -> dict[Path, str]:
        """The new text of each file below `source` that it changes. Exits if an edit does not apply."""
        texts = {source / edit.file: (source / edit.file).read_text() for edit in self.edits}
        for edit in self.edits:
            file = source / edit.file
            if texts[file].count(edit.find) != 1:
                sys.exit(f"{self} {file} must hold this exactly once: {edit.find}")
            texts[file] = texts[file].replace(edit.find, edit.replace)
        return texts


def load(file: Path, source: Path) -> list[Mutant]:
    """The mutants in `file`, each of which must still apply to the code in `source`."""
    mutants = [
        Mutant(
            target=entry.get("control") or entry["requirement"],
            breaks=entry.get("breaks", ""),
            case=entry.get("case", ""),
            tier=entry.get("tier", "namespaces"),
            edits=tuple(Edit(**edit) for edit in entry["edit"]),
        )
        for entry in tomllib.loads(file.read_text())["mutant"]
    ]
    for mutant in mutants:
        check_syntax(mutant, mutant.edited(source).items())
    return mutants


def load_controls(node: Path) -> list[Mutant]:
    """The mutants in the `mutants.toml` of `REFERENCE` or `EXAMPLE`."""
    return load(ROOT / node / "mutants.toml", ROOT / node)


def check_syntax(mutant: Mutant, texts: Iterable[tuple[Path, str]]) -> None:
    """Python that does not parse would fail every case, with a cause that hides the mistake."""
    for file, text in texts:
        if file.suffix == ".py":
            compile(text, f"{mutant} {file.name}", "exec")


@contextmanager
def applied(mutant: Mutant, source: Path) -> Iterator[None]:
    """Makes the mutant's edits in `source`, which must be a copy, and undoes them afterwards."""
    edited = mutant.edited(source)
    originals = {file: file.read_text() for file in edited}
    for file, text in edited.items():
        file.write_text(text)
    yield
    for file, text in originals.items():
        file.write_text(text)


def copy_checkout(copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    # Plain copies, whose new times tell Cargo that an earlier mutant is gone.
    left_out = shutil.ignore_patterns("target", ".git")
    shutil.copytree(ROOT, copy, ignore=left_out, copy_function=shutil.copy)


def build_reference(copy: Path, target: Path, *flags: str) -> None:
    build = ["cargo", "build", "--quiet", "--locked", "--package", "fleet-node", *flags]
    quietly = os.environ | {"RUSTFLAGS": "-Awarnings"}
    subprocess.run([*build, "--target-dir", str(target)], cwd=copy, env=quietly, check=True)


@cache
def programs() -> Path:
    """The directory of the three programs, built from this checkout."""
    build = ["bash", "-ec", 'source ci/programs; printf %s "$programs"']
    return Path(subprocess.check_output(build, cwd=ROOT, text=True))
