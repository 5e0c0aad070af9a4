"""A job's payload, parsed and validated before anything acts on it (section 5, JOB-2)."""

import os
import re
from dataclasses import dataclass
from math import inf

import rules
from api import Json, compact
from rules import Fields, require


@dataclass(frozen=True)
class Repository:
    id: str
    url: str
    base_ref: str
    branch: str
    depth: int
    mount_dir: str | None  # None for the primary repository.
    writable: bool


@dataclass(frozen=True)
class EnvFiles:
    connection_id: str
    mount_dir: str | None
    paths: list[str]


@dataclass(frozen=True)
class Execution:
    provider: str
    instructions: str
    model: str | None
    effort: str | None
    permission_mode: str
    skip_permissions: bool
    timeout: float
    budget: float | None
    passthrough: frozenset[str]
    grants: frozenset[str]


@dataclass(frozen=True)
class Command:
    id: str
    command: str
    cwd: str
    mount_dir: str | None
    timeout: float
    required: bool
    passthrough: frozenset[str]
    tail_bytes: int


@dataclass(frozen=True)
class Plan:
    task_id: str
    run_id: str | None
    repositories: list[Repository]  # The primary one, then the mounts; or none.
    env_files: list[EnvFiles]
    workspace_path: str | None
    execution: Execution | None
    setup: list[Command]
    steps: list[Command]
    checks: list[Command]
    commit: bool
    push: bool
    commit_message: str
    mcp_server: str | None


@dataclass(frozen=True)
class _Limits:
    """What a command of one phase may take."""

    default_timeout: int
    max_timeout: int
    tail_bytes: int


_SETUP_LIMITS = _Limits(default_timeout=1800, max_timeout=5400, tail_bytes=8192)
_STEP_LIMITS = _Limits(default_timeout=600, max_timeout=1800, tail_bytes=4096)  # Checks too.


def parse(job: Json) -> Plan:
    require(job.get("kind") == "agent-task", "unsupported kind")  # JOB-1
    require(len(compact(job.get("payload"))) <= 256 * 1024, "the payload is too large")
    f = Fields(job.get("payload"))
    workspace = Fields(f.raw.get("workspace", {}))
    git = Fields(f.raw.get("git", {}))
    has_workspace = "workspace" in f.raw
    task_id = f.text("taskId", rules.TASK_ID if has_workspace else rules.NOT_BLANK)
    message = git.optional("commitMessage", rules.COMMIT_MESSAGE) or ""
    for key in ("agentId", "userId"):
        f.optional(key)
    plan = Plan(
        task_id=task_id,
        run_id=f.optional("runId"),
        repositories=_repositories(workspace) if has_workspace else [],
        env_files=[_env_files(ref) for ref in workspace.objects("envFilesRef", 9)],
        workspace_path=f.optional("workspacePath", "/.*"),
        execution=_execution(Fields(f.raw["execution"])) if "execution" in f.raw else None,
        setup=[_command(item, _SETUP_LIMITS) for item in f.objects("setup", 8)],
        steps=[_command(item, _STEP_LIMITS) for item in f.objects("steps", 16)],
        checks=[_command(item, _STEP_LIMITS) for item in f.objects("acceptanceChecks", 32)],
        commit=git.flag("commit", True),
        push=git.flag("push", True),
        commit_message=message.strip() or f"feat(task): {task_id} agent run output",
        mcp_server=_mcp_server(f.raw.get("mcp")),
    )
    require(plan.execution or plan.steps, "nothing to run")
    if plan.workspace_path:
        require(not has_workspace and os.path.isdir(plan.workspace_path), "workspacePath")
    named = [command.mount_dir for command in plan.setup + plan.steps + plan.checks]
    named += [ref.mount_dir for ref in plan.env_files]
    require(set(named) <= {None, *(r.mount_dir for r in plan.repositories)}, "unknown mountDir")
    require(rules.distinct([ref.mount_dir or "" for ref in plan.env_files]), "envFilesRef repeats")
    return plan


def _repositories(workspace: Fields) -> list[Repository]:
    found = [_repository(workspace, None)]
    for mount in workspace.objects("mounts", 8):
        found.append(_repository(mount, mount.text("mountDir", rules.MOUNT_DIR)))
    require(rules.distinct([r.id for r in found]), "repositoryId repeats")
    require(rules.distinct([r.mount_dir or "" for r in found]), "mountDir repeats")
    return found


def _repository(f: Fields, mount_dir: str | None) -> Repository:
    url = f.text("repoUrl")
    base_ref = f.text("baseRef")
    branch = f.text("branch")
    depth = f.number("depth", 1, 1, 1000)
    require(rules.is_clone_url(url), "repoUrl")
    require(rules.is_branch(base_ref, 200 if mount_dir else 240), "baseRef")
    require(rules.is_branch(branch, 200 if mount_dir else 240), "branch")
    require(depth.is_integer(), "depth")
    writable = mount_dir is None or f.flag("writable", True)
    repository_id = f.text("repositoryId", rules.REPOSITORY_ID)
    return Repository(repository_id, url, base_ref, branch, int(depth), mount_dir, writable)


def _env_files(f: Fields) -> EnvFiles:
    paths = f.items("paths", 8)
    valid = all(isinstance(path, str) and rules.is_env_path(path) for path in paths)
    require(paths and valid and rules.distinct(paths), "envFilesRef paths")
    return EnvFiles(f.text("repoConnectionId", rules.UUID), f.optional("mountDir"), paths)


def _execution(f: Fields) -> Execution:
    budget = f.number("maxBudgetUsd", 0, 0, 500) if "maxBudgetUsd" in f.raw else None
    require(budget != 0, "maxBudgetUsd")
    require(len(f.text("instructions").encode()) <= 160 * 1024, "instructions")
    mode = f.optional("permissionMode", "acceptEdits|dontAsk|plan|default")
    return Execution(
        provider=f.text("provider", "claude-code|codex"),
        instructions=f.text("instructions"),
        model=f.optional("model", rules.MODEL),
        effort=f.optional("effort", "low|medium|high|xhigh|max"),
        permission_mode=mode or "acceptEdits",
        skip_permissions=f.flag("skipPermissions", False),
        timeout=f.number("timeoutSec", 1200, 60, 1800),
        budget=budget,
        passthrough=f.names("envPassthrough"),
        grants=f.names("envGrants"),
    )


def _command(f: Fields, limits: _Limits) -> Command:
    return Command(
        id=f.text("id"),
        command=f.text("command"),
        cwd=f.optional("cwd", rules.CWD) or ".",
        mount_dir=f.optional("mountDir"),
        timeout=_clamped_timeout(f, limits),
        required=f.flag("required", True),
        passthrough=f.names("envPassthrough"),
        tail_bytes=limits.tail_bytes,
    )


def _clamped_timeout(f: Fields, limits: _Limits) -> float:
    asked = f.number("timeoutSec", limits.default_timeout, -inf, inf)
    return min(max(asked, 1), limits.max_timeout)


def _mcp_server(block: object) -> str | None:
    match block:
        case {"enabled": True, "serverUrl": str(), "serverName": str(name)}:
            return name if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) else None
    return None
