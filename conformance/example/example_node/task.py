"""The stages of one job, in the order of section 6."""

import tempfile
from pathlib import Path

import checkout
import envfiles
import environment
import model
import process
import question
import report
from api import ApiError, Json
from bridge import Bridge
from commands import Runner
from lease import Lease
from plan import Execution, Plan
from publish import publish


def run(plan: Plan, lease: Lease, root: Path, clis: dict[str, str]) -> Json:
    # HOME-2, FILE-4: however the job ends, its checkouts and scratch go with this directory.
    with tempfile.TemporaryDirectory(prefix="job-", dir=root, ignore_cleanup_errors=True) as path:
        return report.fit(_Task(plan, lease, Path(path), clis).run())


class _Task:
    def __init__(self, plan: Plan, lease: Lease, directory: Path, clis: dict[str, str]) -> None:
        self.plan = plan
        self.lease = lease
        self.clis = clis
        self.result: Json = {"taskId": plan.task_id, "runId": plan.run_id, "workspace": None}
        self.failures: list[str] = []
        self.scratch = directory / "scratch"
        self.scratch.mkdir(mode=0o700)
        self.worktree = Path(plan.workspace_path or directory / "worktree").resolve()
        self.checkouts: dict[str | None, checkout.Checkout] = {}  # By mountDir.
        if plan.repositories:
            provisioned = checkout.provision(plan.repositories, self.worktree)
            self.checkouts = {c.repo.mount_dir: c for c in provisioned}
            primary, *mounts = (c.describe() for c in provisioned)
            self.result["workspace"] = primary | ({"mounts": mounts} if mounts else {})
        self.worktree.mkdir(exist_ok=True)
        self.roots: dict[str | None, Path] = {None: self.worktree}
        self.roots |= {name: c.path for name, c in self.checkouts.items()}
        read_only = {repo.mount_dir for repo in plan.repositories if not repo.writable}
        self.writable = {name: path for name, path in self.roots.items() if name not in read_only}

    def run(self) -> Json:
        plan = self.plan
        ex = plan.execution
        result = self.result
        secrets = envfiles.deliver(plan.env_files, self.checkouts, self.lease)
        if ex:
            secrets += environment.requested(ex.passthrough, ex.grants).values()
        masker = report.Masker(secrets)
        runner = Runner(self.roots, ex.grants if ex else frozenset(), self.lease, masker)
        result |= {"steps": [], "gateStatus": "none"}
        if ex:
            result["model"] = None

        if plan.setup:
            result["setup"], failed = runner.phase(plan.setup)
            result["setupStatus"] = "red" if failed else "green"
            if failed:  # RUN-2
                reason = f"SETUP FAILED: {'; '.join(failed)}"
                return result | {"status": "failed", "failureReason": reason}
        if ex:
            question.discard(self.writable)  # ASK-2: only the model may ask.
            self._run_model(ex, masker)
            if asked := question.collect(self.writable):
                result["question"] = asked

        # RUN-3: from here on, a failure stops nothing.
        result["steps"], failed = runner.phase(plan.steps)
        self.failures += failed
        if plan.checks:
            result["checks"], failed = runner.phase(plan.checks)
            result["gateStatus"] = "red" if failed else "green"
            self.failures += failed
        if ex and self.checkouts and plan.commit:
            envfiles.delete(plan.env_files, self.checkouts)  # FILE-4: before anything is staged.
            self._publish()
        self.lease.check()
        if self.failures:
            return result | {"status": "failed", "failureReason": "; ".join(self.failures)}
        return result | {"status": "succeeded"}

    def _run_model(self, ex: Execution, masker: report.Masker) -> None:
        if not self.plan.mcp_server:
            return self._run_cli(ex, masker, {})
        try:
            bridge = Bridge(self.lease)
        except (ApiError, OSError) as error:  # MCP-5
            unavailable = {"enabled": False, "toolCalls": None, "unavailableReason": str(error)}
            self.result["mcp"] = unavailable
            return self._run_cli(ex, masker, {})
        try:
            self._run_cli(ex, masker, {self.plan.mcp_server: bridge.url})
        finally:
            bridge.close()
        self.result["mcp"] = {"enabled": True, "toolCalls": bridge.tool_calls}

    def _run_cli(self, ex: Execution, masker: report.Masker, mcp: dict[str, str]) -> None:
        if ex.provider == "codex":
            mounts = [path for name, path in self.writable.items() if name]
            args = model.codex_args(ex, mounts, mcp, self.worktree)
        else:
            mounts = [path for name, path in self.roots.items() if name]
            args = model.claude_args(ex, mounts, mcp, self.scratch)
        argv = [self.clis[ex.provider], *args]
        env = environment.build(ex.passthrough, ex.grants)
        env = environment.isolate(env, self.scratch, ex.provider)
        # CLI-1: on stdin, since every user of the machine can read a process's arguments.
        done = process.run(argv, self.worktree, env, ex.timeout, self.lease, stdin=ex.instructions)
        self.result["model"] = outcome = model.outcome(ex.provider, done, masker)
        self.result["containment"] = report.containment(environment.session_home(ex.provider)[1])
        if outcome["status"] != "succeeded":
            self.failures.append(f"model: {outcome['status']}")

    def _publish(self) -> None:
        mounts = [self.checkouts[name] for name in self.writable if name]  # PUSH-2
        outcomes = publish([*mounts, self.checkouts[None]], self.plan, self.lease)
        self.failures += [outcome["error"] for outcome in outcomes if "error" in outcome]
        self.result["git"] = outcomes.pop()
        for mount, outcome in zip(mounts, outcomes, strict=True):
            names = {"repositoryId": mount.repo.id, "mountDir": mount.repo.mount_dir}
            self.result.setdefault("mountGit", []).append(outcome | names)
