"""Type-checks a release's own crates, unchanged, against today's libraries."""

import tempfile
from pathlib import Path

from .cargo import Build, Package, Target, crate_name, environment, library_of, metadata
from .config import ROOT, Release
from .process import CannotCheck, run


def errors(release: Release, source: Path, today: Build) -> list[str]:
    """What the compiler says of each target that no longer compiles."""
    packages = {package["name"]: package for package in metadata(source, "--no-deps")["packages"]}
    found = []
    for name in release.callers:
        with tempfile.TemporaryDirectory() as out:
            found += Caller(packages[name], today, Path(out)).errors()
    return [error.replace(f"{source}/", "") for error in found]


class Caller:
    """One released package, which has a library and perhaps programs and tests."""

    def __init__(self, package: Package, today: Build, out: Path) -> None:
        self.package = package
        self.today = today
        self.out = out
        self.libraries = todays_libraries(package, today)

    def errors(self) -> list[str]:
        library = library_of(self.package)
        name = crate_name(library["name"])
        own = self.out / f"lib{name}.rmeta"
        if failed := self._check(library, ["--crate-type=lib"], own):
            # The other targets import the library, and would only add noise.
            return failed

        unused = self.out / "unused.rmeta"
        found = self._check(library, ["--test"], unused)

        self.libraries[name] = own
        for target in self.package["targets"]:
            if "bin" in target["kind"]:
                found += self._check(target, ["--crate-type=bin"], unused)
            elif "test" in target["kind"]:
                found += self._check(target, ["--test"], unused)
        return found

    def _check(self, target: Target, mode: list[str], file: Path) -> list[str]:
        arguments = self.today.arguments(self.package, target, self.libraries)
        command = ["rustc", *arguments, *mode, f"--emit=metadata={file}", f"--out-dir={self.out}"]
        ran = run(command, ROOT, environment(self.package))
        return [ran.stderr.strip()] if ran.returncode != 0 else []


def todays_libraries(package: Package, today: Build) -> dict[str, Path]:
    """Today's build of each dependency that the released manifest names."""
    available: dict[str, Path] = {}
    for member in today.members:
        available |= today.libraries_of(member)

    libraries = {}
    for dependency in package["dependencies"]:
        name = crate_name(dependency["rename"] or dependency["name"])
        if name not in available:
            raise CannotCheck(
                f"the released {package['name']} needs `{name}`, which no crate of today's "
                "workspace does; keep it as a dev-dependency"
            )
        libraries[name] = available[name]
    return libraries
