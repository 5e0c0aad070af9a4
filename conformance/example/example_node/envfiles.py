"""Env files: secrets that lie in a checkout only while the run does (section 10)."""

import os
import re

from api import ApiError
from checkout import Checkout
from lease import Lease
from plan import EnvFiles
from rules import Refused


def deliver(refs: list[EnvFiles], checkouts: dict[str | None, Checkout], lease: Lease) -> list[str]:
    """Fetch and write the files. Returns their values, for masking."""
    wanted = [{"repoConnectionId": ref.connection_id, "paths": ref.paths} for ref in refs]
    try:
        files = lease.post("env-files", refs=wanted)["files"] if refs else []
    except ApiError as error:  # FILE-2
        reason = "unresolved" if error.status == 422 else "unavailable"
        raise Refused(f"run-secrets-{reason}: {error}") from error
    contents = {(file["repoConnectionId"], file["path"]): file["content"] for file in files}
    for ref in refs:
        for path in ref.paths:
            if (ref.connection_id, path) not in contents:
                raise Refused(f"run-secrets-unresolved: {path} was not supplied")
            _write(checkouts[ref.mount_dir], path, contents[ref.connection_id, path])
    return [value for content in contents.values() for value in _values(content)]


def delete(refs: list[EnvFiles], checkouts: dict[str | None, Checkout]) -> None:
    """Remove the files from the disk and from the index, where the run may have put them."""
    for ref in refs:
        checkout = checkouts[ref.mount_dir]
        for path in ref.paths:
            (checkout.path / path).unlink(missing_ok=True)
        checkout.git("update-index", "--force-remove", "--", *ref.paths)


def _write(checkout: Checkout, path: str, content: str) -> None:  # FILE-1
    target = checkout.path / path
    if target.resolve() != target or target.exists():  # FILE-3, FILE-4, JOB-3
        raise Refused(f"the env file {path} would replace a tracked file or follow a link")
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content.encode())
    checkout.exclude(f"/{path}")


def _values(content: str) -> list[str]:  # RESULT-3
    found = re.findall(r"(?m)^[ \t]*(?:export[ \t]+)?[\w.-]+[ \t]*=(.*)", content)
    return [re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip()) for value in found]
