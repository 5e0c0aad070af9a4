"""Calls rustc and rustdoc on the metadata that Cargo has already made for a workspace.

Going through Cargo would cost minutes. `cargo doc` leaves out dev-dependencies, and a second
workspace has other manifests, so either would pick other features and check dependencies again.
A second workspace would also write its crates under the same file names as the real one's. Called
directly, the compilers only read the target directory.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from .config import ROOT
from .process import CannotCheck, output, run
from .rustdoc import JSON_FLAGS, Crate

# The records of `cargo metadata`.
Package = dict[str, Any]
Target = dict[str, Any]


class Build:
    """A workspace, checked with every target and feature."""

    def __init__(self, root: Path, target_dir: Path, check: list[str]) -> None:
        """`check` is the Cargo command that makes the metadata, such as `["check"]`."""
        self.root = root
        self.target_dir = target_dir

        host = output(["rustc", "--print", "host-tuple"], ROOT).strip()
        graph = metadata(root, "--locked", "--all-features", "--filter-platform", host)
        self.members: dict[str, Package] = {
            package["name"]: package
            for package in graph["packages"]
            if package["id"] in graph["workspace_members"]
        }
        self._dependencies = {node["id"]: node["deps"] for node in graph["resolve"]["nodes"]}
        self._files = self._check(check)

    def libraries_of(self, member: str) -> dict[str, Path]:
        """The file of each direct dependency, by the name that the member's code uses."""
        return {
            dependency["name"]: self._files[dependency["pkg"]]
            for dependency in self._dependencies[self.members[member]["id"]]
            if dependency["pkg"] in self._files
        }

    def arguments(self, package: Package, target: Target, libraries: dict[str, Path]) -> list[str]:
        """What both rustc and rustdoc need to read one target."""
        arguments = [target["src_path"], "--crate-name", crate_name(target["name"])]
        arguments += ["--edition", target["edition"], "--cap-lints", "allow"]
        arguments += ["-L", f"dependency={self.target_dir / 'debug' / 'deps'}"]
        for feature in package["features"]:
            arguments += ["--cfg", f'feature="{feature}"']
        for name, file in libraries.items():
            arguments += ["--extern", f"{name}={file}"]
        return arguments

    def document(self, member: str) -> Crate:
        if member not in self.members:
            raise CannotCheck(f"the workspace has no package `{member}`")
        package = self.members[member]
        library = library_of(package)
        name = crate_name(library["name"])

        # JSON output is unstable. Cargo never sees this variable, so no build goes stale over it.
        env = environment(package) | {"RUSTC_BOOTSTRAP": "1"}
        arguments = self.arguments(package, library, self.libraries_of(member))
        with tempfile.TemporaryDirectory() as out:
            output(["rustdoc", *arguments, *JSON_FLAGS, "--out-dir", out], ROOT, env)
            return Crate(json.loads(Path(out, f"{name}.json").read_bytes()))

    def build_programs(self) -> Path:
        """Builds the programs as `ci/programs` does, and returns their directory."""
        output(["cargo", "build", *self._selection(), "--bins", "--tests"], ROOT)
        return self.target_dir / "debug"

    def _selection(self) -> list[str]:
        manifest = str(self.root / "Cargo.toml")
        places = ["--manifest-path", manifest, "--target-dir", str(self.target_dir)]
        return [*places, "--workspace", "--locked"]

    def _check(self, check: list[str]) -> dict[str, Path]:
        """Brings the metadata up to date, and returns each library's file by its package's id."""
        command, *rest = check
        flags = ["--all-targets", "--all-features", "--quiet", "--message-format=json"]
        ran = run(["cargo", command, *self._selection(), *flags, *rest], ROOT)
        messages = [json.loads(line) for line in ran.stdout.splitlines()]
        if ran.returncode != 0:
            said = [message["message"]["rendered"] for message in messages if "message" in message]
            raise CannotCheck(f"`cargo {command}` failed:\n{''.join(said)}{ran.stderr}")

        return {
            message["package_id"]: Path(message["filenames"][0])
            for message in messages
            if message["reason"] == "compiler-artifact" and is_importable(message)
        }


def is_importable(artifact: dict[str, Any]) -> bool:
    """Whether this is the build of a library that the workspace's own code was checked against."""
    if artifact["profile"]["test"]:
        return False
    if "proc-macro" in artifact["target"]["kind"]:
        return True
    # A library that a macro or a build script uses is also built in full, with other features.
    is_only_checked = all(file.endswith(".rmeta") for file in artifact["filenames"])
    return is_only_checked and "lib" in artifact["target"]["kind"]


def metadata(root: Path, *flags: str) -> Any:
    # Every tool starts in today's root, so that rustup picks today's toolchain.
    command = ["cargo", "metadata", "--format-version=1", f"--manifest-path={root / 'Cargo.toml'}"]
    return json.loads(output([*command, *flags], ROOT))


def library_of(package: Package) -> Target:
    library: Target = next(target for target in package["targets"] if "lib" in target["kind"])
    return library


def crate_name(name: str) -> str:
    return name.replace("-", "_")


def environment(package: Package) -> dict[str, str]:
    """The variables that Cargo sets and that macros read. No program is run, so none need exist."""
    env = {
        "CARGO_MANIFEST_DIR": str(Path(package["manifest_path"]).parent),
        "CARGO_PKG_NAME": package["name"],
        "CARGO_PKG_VERSION": package["version"],
        "CARGO_PKG_DESCRIPTION": package["description"] or "",
        "CARGO_TARGET_TMPDIR": "unused",
    }
    for target in package["targets"]:
        if "bin" in target["kind"]:
            env[f"CARGO_BIN_EXE_{target['name']}"] = "unused"
    return env
