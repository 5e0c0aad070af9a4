"""A fresh Git checkout for each repository of each job (section 11)."""

import os
import shutil
import subprocess
from pathlib import Path

from api import Json
from plan import Repository

# COMMIT-5: the run can write hooks, and `--no-verify` skips only some of them.
_NO_HOOKS = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]


class GitError(Exception):
    """A checkout could not be fetched, committed or pushed."""


class Checkout:
    def __init__(self, repo: Repository, path: Path) -> None:
        """Provision `path`. The fetch uses the owner's own credentials (GIT-1)."""
        self.repo = repo
        self.path = path
        path.mkdir()
        try:
            self.base_sha = self._start("sha1")
        except GitError as error:
            if "mismatched algorithms" not in str(error):
                raise
            shutil.rmtree(path / ".git")
            self.base_sha = self._start("sha256")
        ref = f"refs/heads/{repo.branch}"
        self.reused = ref in self.git("ls-remote", "origin", ref).split()  # GIT-2
        self.start_sha = self._fetch(repo.branch) if self.reused else self.base_sha
        self.git("checkout", "--quiet", "-B", repo.branch, self.start_sha)
        self.exclude("/.mounts/", ".ever-works/")
        self._config = (path / ".git/config").read_bytes()

    def git(self, *args: str, env: dict[str, str] | None = None) -> str:
        done = subprocess.run(
            ["git", "--git-dir=.git", *_NO_HOOKS, *args],  # JOB-5: no shell.
            cwd=self.path,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
        )
        if done.returncode:
            raise GitError(f"git {args[0]}: {done.stderr.decode(errors='replace')[-1000:].strip()}")
        return done.stdout.decode(errors="replace").strip()

    def _start(self, object_format: str) -> str:
        """Fetch the base. That fails unless the forge names its objects by the same hash."""
        self.git("init", "--quiet", f"--object-format={object_format}")
        self.git("remote", "add", "origin", self.repo.url)
        return self._fetch(self.repo.base_ref)

    def _fetch(self, branch: str) -> str:
        local = f"refs/remotes/origin/{branch}"
        refspec = f"+refs/heads/{branch}:{local}"
        self.git("fetch", "--no-tags", f"--depth={self.repo.depth}", "origin", refspec)
        return self.git("rev-parse", local)

    def exclude(self, *patterns: str) -> None:
        (self.path / ".git/info").mkdir(exist_ok=True)
        with open(self.path / ".git/info/exclude", "a") as file:
            file.writelines(f"{pattern}\n" for pattern in patterns)

    def restore_config(self) -> None:
        """Forget every remote, rewrite and helper that the run configured (PUSH-5)."""
        config = self.path / ".git/config"
        config.unlink(missing_ok=True)
        config.write_bytes(self._config)

    def describe(self) -> Json:
        described: Json = {
            "path": str(self.path),
            "repositoryId": self.repo.id,
            "baseRef": self.repo.base_ref,
            "branch": self.repo.branch,
            "baseSha": self.base_sha,
            "headSha": self.start_sha,
            "reused": self.reused,
        }
        if self.repo.mount_dir:
            described["mountDir"] = self.repo.mount_dir
            described["linkPath"] = str(self.path)
            described["writable"] = self.repo.writable
        return described


def provision(repositories: list[Repository], worktree: Path) -> list[Checkout]:
    checkouts = [Checkout(repositories[0], worktree)]
    if mounts := repositories[1:]:
        (worktree / ".mounts").mkdir()  # JOB-3: fails if the repository has a link by this name.
        checkouts += [Checkout(mount, worktree / f".mounts/{mount.mount_dir}") for mount in mounts]
    return checkouts
