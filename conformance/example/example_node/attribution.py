"""Whose name goes on the node's commit (COMMIT-3)."""

import re

from api import Json
from checkout import GitError


def _name(value: str | None) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f<>()]", " ", value or "").split())[:48].strip()


def trailers(who: Json, node_id: str) -> str:
    if who.get("nodeId") != node_id:
        raise GitError("the attribution names another node")
    lines = []
    for role in ("node", "agent", "job", "run"):
        if (id_ := who.get(f"{role}Id")) is None:
            continue
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,63}", id_):
            raise GitError(f"the attribution has an invalid {role}Id")
        name = _name(who.get(f"{role}Name")) if role in ("node", "agent") else ""
        lines.append(f"Ever-Works-{role.title()}: " + (f"{name} ({id_})" if name else id_))
    return "\n".join(lines)


def identity(who: Json) -> dict[str, str]:
    return {
        "GIT_AUTHOR_NAME": _name(who.get("agentName")) or "Ever Works Agent",
        "GIT_AUTHOR_EMAIL": who.get("agentEmail") or "agent@ever.works",
        "GIT_COMMITTER_NAME": f"Ever Works node {_name(who.get('nodeName')) or who['nodeId']}",
        "GIT_COMMITTER_EMAIL": f"node-{who['nodeId']}@nodes.ever.works",
    }
