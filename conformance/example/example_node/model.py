"""The model CLIs: their arguments and their output (section 9)."""

import json
from pathlib import Path
from typing import Any

from api import Json, compact
from plan import Execution
from process import Exit
from report import Masker


def claude_args(ex: Execution, mounts: list[Path], mcp: dict[str, str], scratch: Path) -> list[str]:
    args = ["-p", "--output-format", "json", "--permission-mode", ex.permission_mode]
    if ex.model:
        args += ["--model", ex.model]
    if ex.effort:
        args += ["--effort", ex.effort]
    if ex.budget:
        args += ["--max-budget-usd", f"{round(ex.budget, 2):g}"]
    if ex.skip_permissions:
        args += ["--dangerously-skip-permissions"]
    for name, url in mcp.items():
        config = scratch / "mcp.json"
        config.write_bytes(compact({"mcpServers": {name: {"type": "http", "url": url}}}))
        args += ["--mcp-config", str(config), "--strict-mcp-config"]
        args += ["--allowedTools", f"mcp__{name}"]
    if mounts:
        args += ["--add-dir", *map(str, mounts)]
    return args


def codex_args(ex: Execution, writable: list[Path], mcp: dict[str, str], cwd: Path) -> list[str]:
    read_only = ex.permission_mode == "plan"
    args = ["exec", "--json", "--sandbox", "read-only" if read_only else "workspace-write"]
    args += ["-C", str(cwd)]
    if not read_only:
        for mount in writable:
            args += ["--add-dir", str(mount)]
    for name, url in mcp.items():
        args += ["-c", f"mcp_servers.{name}.url={url}"]
    if ex.model:
        args += ["-m", ex.model]
    if ex.skip_permissions:
        args += ["--dangerously-bypass-approvals-and-sandbox"]
    return [*args, "-"]


def outcome(provider: str, done: Exit, masker: Masker) -> Json:  # CLI-2
    events = _events(done.stdout)
    fields = _read_codex(events) if provider == "codex" else _read_claude(events)
    status = {"green": "succeeded", "red": "failed"}.get(done.status, done.status)
    if fields.pop("failed", False) and status == "succeeded":
        status = "failed"
    summary = masker.mask(fields.pop("summary", None) or "") or None
    if not summary:
        fields["outputTail"] = masker.mask(done.stdout + done.stderr)[-8192:]
    fields |= {"provider": provider, "status": status, "durationMs": done.duration_ms}
    known = {key: value for key, value in fields.items() if value is not None}
    return known | {"exitCode": done.code, "summary": summary}


def _events(stdout: str) -> list[Json]:
    """The JSON objects in the output, which is one document or else one on each line."""
    values = _json_values(stdout)
    if not values:
        for line in stdout.split("\n"):
            values += _json_values(line)
    return [value for value in values if isinstance(value, dict)]


def _json_values(text: str) -> list[Any]:
    """The items of a JSON array, any other JSON value alone, or nothing if `text` is not JSON."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return []
    return value if isinstance(value, list) else [value]


def _get(value: Any, kind: type | tuple[type, ...], *path: str) -> Any:
    """The value at `path` if it has the right type. The run may have written any JSON."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else None


def _read_claude(events: list[Json]) -> Json:
    results = [event for event in events if event.get("type") == "result"]
    if not results:
        return {}
    result = results[-1]
    tokens = {
        "inputTokens": _get(result, int, "usage", "input_tokens"),
        "outputTokens": _get(result, int, "usage", "output_tokens"),
        "cacheReadTokens": _get(result, int, "usage", "cache_read_input_tokens"),
        "cacheCreationTokens": _get(result, int, "usage", "cache_creation_input_tokens"),
    }
    models = _get(result, dict, "modelUsage") or {}
    costs = {name: _get(usage, (int, float), "costUSD") or 0 for name, usage in models.items()}
    return tokens | {
        "totalTokens": sum(count or 0 for count in tokens.values()),
        "summary": _get(result, str, "result"),
        "sessionId": _get(result, str, "session_id"),
        "costUsd": _get(result, (int, float), "total_cost_usd"),
        "turns": _get(result, int, "num_turns"),
        "modelId": max(costs, key=lambda name: costs[name], default=None),
        "failed": result.get("is_error") is True or result.get("subtype", "success") != "success",
    }


def _read_codex(events: list[Json]) -> Json:
    fields: Json = {}
    for event in events:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                fields["sessionId"] = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                fields["summary"] = text
            case {"type": "turn.completed", "usage": usage}:
                for name, key in (
                    ("inputTokens", "input_tokens"),
                    ("outputTokens", "output_tokens"),
                    ("cacheReadTokens", "cached_input_tokens"),
                ):
                    fields[name] = fields.get(name, 0) + (_get(usage, int, key) or 0)
                fields["totalTokens"] = fields["inputTokens"] + fields["outputTokens"]
    return fields
