"""Checks today's code against each release, or records what each release offers."""

import argparse
import sys

from . import callers, commands, comparison, schemas, surface
from .cargo import Build
from .config import ROOT, TARGET, Config, Release
from .process import CannotCheck
from .rustdoc import Docs

# Exactly what `ci/lint` runs. With other arguments Cargo would check the workspace a second time.
CLIPPY = ["clippy", "--", "--deny", "warnings"]


def check(config: Config) -> bool:
    today = Build(ROOT, TARGET, CLIPPY)
    docs = Docs([today.document(library) for library in config.libraries])

    passed = True
    for release in config.releases:
        source = release.unpack()
        released = release.read("api.txt")
        current = surface.facts(docs, released)
        breaks = comparison.breaks(released, current, config.format_types)
        refused = commands.refused(release.read("commands.txt"), TARGET / "debug")

        passed &= report(release, "its callers compile", callers.errors(release, source, today))
        passed &= report(release, "its public items are unchanged", breaks)
        passed &= report(release, "its commands and flags are accepted", refused)
        passed &= report(release, "its fixtures use every key", schemas.unused(release, source))

        if release == config.releases[-1]:
            for fact in comparison.additions(released, current):
                print(f"new since {release.name}: {fact}")
    return passed


def report(release: Release, claim: str, problems: list[str]) -> bool:
    print(f"{'FAILED' if problems else 'ok'}: {release.name}: {claim}", flush=True)
    for problem in problems:
        print("    " + problem.replace("\n", "\n    "), flush=True)
    return not problems


def record(config: Config, release: Release) -> None:
    # A target directory of its own, since Cargo would take the release's crates for today's.
    build = Build(release.unpack(), release.scratch / "target", ["check"])
    libraries = [library for library in config.libraries if library in build.members]
    docs = Docs([build.document(library) for library in libraries])
    release.write("api.txt", surface.facts(docs, released=[]))
    release.write("commands.txt", commands.record(config.programs, build.build_programs()))


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/compat", description=__doc__)
    parser.add_argument("--record", action="store_true", help="build each release, and list it again")
    options = parser.parse_args()

    config = Config.load()
    try:
        if not options.record:
            return 0 if check(config) else 1
        for release in config.releases:
            record(config, release)
        return 0
    except CannotCheck as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


sys.exit(main())
