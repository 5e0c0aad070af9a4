"""Committing and pushing what the run left (section 11)."""

import base64
import re
from contextlib import suppress
from subprocess import TimeoutExpired

import attribution
from api import NETWORK_ERRORS, ApiError, Json, send
from checkout import Checkout, GitError
from lease import Lease
from plan import Plan
from report import Masker


def publish(checkouts: list[Checkout], plan: Plan, lease: Lease) -> list[Json]:
    """Returns one `git` outcome for each checkout."""
    lease.renew()  # LEASE-2: the job may have been cancelled since the last heartbeat.
    try:
        answer = lease.post("push-credential")  # PUSH-3: only now that the run is over.
    except ApiError as error:
        return [_outcome(checkout) | {"error": str(error)} for checkout in checkouts]  # PUSH-6
    try:
        return [_publish_one(checkout, plan, lease, answer) for checkout in checkouts]
    finally:
        if answer.get("push"):
            _revoke(answer["push"]["token"])


def _outcome(checkout: Checkout) -> Json:
    start = {"branch": checkout.repo.branch, "baseSha": checkout.base_sha}
    return start | {"headSha": None, "empty": False, "pushed": False}


def _publish_one(checkout: Checkout, plan: Plan, lease: Lease, answer: Json) -> Json:
    try:
        checkout.restore_config()
        who = answer["attribution"]
        message = f"{plan.commit_message}\n\n{attribution.trailers(who, lease.platform.node_id)}"
        head = _commit(checkout, message, attribution.identity(who))
        changed = checkout.git("diff-tree", "-r", "-z", "--name-only", checkout.base_sha, head)
        empty = head == checkout.base_sha  # COMMIT-2
        if pushed := plan.push and not empty:
            lease.check()
            _push(checkout, answer.get("push"))
    except (GitError, OSError, TimeoutExpired) as error:
        return _outcome(checkout) | {"error": str(error)}
    made = {"headSha": head, "empty": empty, "pushed": pushed, "changedFiles": changed.count("\0")}
    return _outcome(checkout) | made


def _commit(checkout: Checkout, message: str, identity: dict[str, str]) -> str:
    # GIT-3: the model's own commits are squashed into ours, which carries the attribution.
    checkout.git("reset", "--soft", checkout.start_sha)
    checkout.git("add", "--all")  # COMMIT-1
    if checkout.git("diff-index", "--cached", "--raw", "HEAD", "--"):
        checkout.git("commit", "--no-verify", "--cleanup=whitespace", "-m", message, env=identity)
    return checkout.git("rev-parse", "HEAD")


def _covers(credential: Json, url: str) -> bool:  # PUSH-4
    match = re.fullmatch(r"https://github\.com(?::443)?/([^/]+/[^/]+?)(?:\.git)?", url.lower())
    return match is not None and match[1] in credential["repositories"]


def _push(checkout: Checkout, credential: Json | None) -> None:
    url = checkout.repo.url
    if not credential or not _covers(credential, url):
        raise GitError("the push credential does not cover this repository")
    basic = base64.b64encode(f"{credential['username']}:{credential['token']}".encode()).decode()
    settings = {
        "credential.helper": "",  # PUSH-6: never fall back on the owner's credential.
        "core.askPass": "",
        f"http.{url}.extraheader": f"Authorization: Basic {basic}",
    }
    # PUSH-3: passed as variables, the token is in no argument and no file.
    env = dict.fromkeys(("GIT_ASKPASS", "SSH_ASKPASS", "GIT_CONFIG_PARAMETERS"), "")
    env["GIT_CONFIG_COUNT"] = str(len(settings))
    for n, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    refspecs = [f"HEAD:refs/heads/{checkout.repo.branch}"]  # PUSH-1: one branch, without force.
    try:
        checkout.git("push", "--no-verify", "--no-follow-tags", url, *refspecs, env=env)
    except GitError as error:
        raise GitError(Masker([basic, credential["token"]]).mask(str(error))) from None


def _revoke(token: str) -> None:  # PUSH-7
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    with suppress(*NETWORK_ERRORS):
        send("DELETE", "https://api.github.com/installation/token", headers, None).close()
