"""The platform's wire protocol (section 3)."""

import json
from dataclasses import asdict, dataclass, field
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, Self
from urllib import request

Json = dict[str, Any]
NETWORK_ERRORS = (OSError, HTTPException)

# With only these handlers urllib honours the proxy and CA variables (NET-1), follows no redirect,
# and returns an error status like any other.
_opener = request.OpenerDirector()
_opener.addheaders = [("User-Agent", "example-node/1")]
for _handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
    _opener.add_handler(_handler)


class ApiError(Exception):
    """A call that failed. `status` is 0 if there was no usable answer."""

    def __init__(self, route: str, status: int) -> None:
        super().__init__(f"{route}: HTTP {status}" if status else f"{route}: no usable answer")
        self.status = status
        self.transient = status in (0, 429) or status >= 500


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def send(method: str, url: str, headers: dict[str, str], body: bytes | None) -> HTTPResponse:
    call = request.Request(url, body, headers, method=method)
    response: HTTPResponse = _opener.open(call, timeout=30)
    return response


def _post(base_url: str, route: str, body: Json) -> Json:
    url = f"{base_url.rstrip('/')}/api/fleet/{route}"
    try:
        with send("POST", url, {"Content-Type": "application/json"}, compact(body)) as response:
            if not 200 <= response.status < 300:
                raise ApiError(route, response.status)
            return dict(json.load(response))
    except (*NETWORK_ERRORS, ValueError, TypeError) as error:
        raise ApiError(route, 0) from error


@dataclass(frozen=True)
class Platform:
    url: str
    node_id: str
    secret: str = field(repr=False)

    @classmethod
    def enroll(cls, url: str, token: str) -> Self:
        answer = _post(url, "enroll", {"token": token})
        return cls(url, answer["nodeId"], answer["secret"])

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_bytes()))

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(compact(asdict(self)))

    def post(self, route: str, **fields: object) -> Json:
        return _post(self.url, route, {"nodeId": self.node_id, "secret": self.secret, **fields})
