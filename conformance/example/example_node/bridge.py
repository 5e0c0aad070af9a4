"""The MCP bridge, which lets the CLI use the run token without ever holding it (section 13)."""

import json
import re
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from api import NETWORK_ERRORS, ApiError, compact, send
from lease import Lease

_REQUEST_HEADERS = ("content-type", "accept", "mcp-session-id", "mcp-protocol-version")  # MCP-2
_RESPONSE_HEADERS = ("content-type", "cache-control", "mcp-session-id", "mcp-protocol-version")
_UPSTREAM = r"https://|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/|$)"
_MAX_BODY = 4 * 1024 * 1024


class Bridge(ThreadingHTTPServer):
    def __init__(self, lease: Lease) -> None:
        self.path = f"/mcp/{secrets.token_hex(16)}"
        self.tool_calls = 0
        self.lock = threading.Lock()
        self._lease = lease
        self._mint()
        super().__init__(("127.0.0.1", 0), _Handler)  # On loopback it can have no other peer.
        self.url = f"http://127.0.0.1:{self.server_port}{self.path}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def _mint(self) -> None:
        answer = self._lease.platform.post(f"{self._lease.route}/mcp-credential")
        if not re.match(_UPSTREAM, answer["serverUrl"]):
            raise ApiError("mcp-credential", 0)
        self.upstream: str = answer["serverUrl"]
        self._token: str | None = answer["token"]
        self._minted = time.monotonic()

    def token(self) -> str | None:  # MCP-4
        with self.lock, suppress(ApiError):
            if self._token and time.monotonic() - self._minted > 120:
                self._mint()
        return self._token

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        with self.lock, suppress(ApiError):
            self._token = None
            self._lease.platform.post(f"{self._lease.route}/mcp-credential/revoke")


class _Handler(BaseHTTPRequestHandler):
    server: Bridge

    def __getattr__(self, name: str) -> Callable[[], None]:
        if name.startswith("do_"):  # Every method gets the same checks.
            return self._handle
        raise AttributeError(name)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since a request line holds the nonce."""

    def _handle(self) -> None:  # MCP-3
        if self.requestline.split()[1].partition("?")[0] != self.server.path:
            self._refuse(404, "not_found")
        elif self.command not in ("POST", "GET", "DELETE"):
            self._refuse(405, "method_not_allowed")
        elif not (token := self.server.token()):
            self._refuse(401, "no_credential")
        elif len(body := self._body()) > _MAX_BODY:
            self._refuse(413, "payload_too_large")
        else:
            self._relay(token, body)

    def _body(self) -> bytes:
        """The request's body, or enough of it to show that it is too large."""
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            size = int(self.headers.get("content-length", 0))
            return self.rfile.read(min(max(size, 0), _MAX_BODY + 1))
        body = bytearray()
        size = 1
        while size and len(body) <= _MAX_BODY:
            size = max(int(self.rfile.readline(256).split(b";")[0], 16), 0)
            body += self.rfile.read(min(size, _MAX_BODY + 1))
            self.rfile.readline(2)
        return bytes(body)

    def _relay(self, token: str, body: bytes) -> None:  # MCP-1
        headers = {name: self.headers[name] for name in _REQUEST_HEADERS if name in self.headers}
        headers["x-ever-works-jwt"] = token
        try:
            response = send(self.command, self.server.upstream, headers, body or None)
        except NETWORK_ERRORS:
            return self._refuse(502, "upstream_unavailable")
        if self.command == "POST" and _calls_a_tool(body):
            with self.server.lock:
                self.server.tool_calls += 1
        with response, suppress(*NETWORK_ERRORS):
            self.send_response(response.status)
            for name in _RESPONSE_HEADERS:
                if name in response.headers:
                    self.send_header(name, response.headers[name])
            self.end_headers()
            while chunk := response.read1(65536):  # An event stream must not wait for its end.
                self.wfile.write(chunk)

    def _refuse(self, status: int, error: str) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(compact({"error": error}))


def _calls_a_tool(body: bytes) -> bool:
    with suppress(ValueError):
        value = json.loads(body)
        batch = value if isinstance(value, list) else [value]
        return any(isinstance(item, dict) and item.get("method") == "tools/call" for item in batch)
    return False
