"""A package mirror on loopback, with one made-up package, `cents`, for each kind of client.

Usage: mirror.py DIR URL. It fills DIR/served, and serves it over TLS with DIR/server.pem."""

import base64
import functools
import hashlib
import io
import json
import ssl
import sys
import tarfile
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

Files = dict[str, bytes]


def zipped(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def for_python() -> Files:
    name = "cents-1.0.0-py3-none-any.whl"
    wheel = {
        "cents.py": "PER_UNIT = 100\n",
        "cents-1.0.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: cents\nVersion: 1.0.0\n",
        "cents-1.0.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "cents-1.0.0.dist-info/RECORD": "",
    }
    return {
        "python/cents/index.html": f'<!DOCTYPE html><a href="{name}">{name}</a>'.encode(),
        f"python/cents/{name}": zipped(wheel),
    }


def for_node(url: str) -> Files:
    manifest = {"name": "cents", "version": "1.0.0"}
    package = tarred({"package/package.json": json.dumps(manifest), "package/index.js": "exports.perUnit = 100\n"})
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
    release = {**manifest, "dist": {"tarball": f"{url}/node/cents.tgz", "integrity": integrity}}
    listing = {
        "name": "cents",
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": release},
        "time": {"1.0.0": "2020-01-01T00:00:00Z"},
    }
    return {"node/cents": json.dumps(listing).encode(), "node/cents.tgz": package}


def for_rust(url: str) -> Files:
    crate = tarred(
        {
            "cents-1.0.0/Cargo.toml": '[package]\nname = "cents"\nversion = "1.0.0"\nedition = "2021"\n',
            "cents-1.0.0/src/lib.rs": "pub const PER_UNIT: u32 = 100;\n",
        }
    )
    entry = {"name": "cents", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    return {
        "rust/config.json": json.dumps({"dl": f"{url}/rust/crates"}).encode(),
        "rust/ce/nt/cents": json.dumps(entry).encode(),
        "rust/crates/cents/1.0.0/download": crate,
    }


def for_go() -> Files:
    module = "shop.example/cents"
    manifest = f"module {module}\n"
    source = {f"{module}@v1.0.0/go.mod": manifest, f"{module}@v1.0.0/cents.go": "package cents\nconst PerUnit = 100\n"}
    return {
        f"go/{module}/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
        f"go/{module}/@v/v1.0.0.mod": manifest.encode(),
        f"go/{module}/@v/v1.0.0.zip": zipped(source),
    }


def main() -> None:
    directory, url = Path(sys.argv[1]), sys.argv[2]
    served = directory / "served"
    for name, content in (for_python() | for_node(url) | for_rust(url) | for_go()).items():
        (served / name).parent.mkdir(parents=True, exist_ok=True)
        (served / name).write_bytes(content)
    # Maven needs its plugins too, so Java's packages are Debian's.
    (served / "java").symlink_to("/usr/share/maven-repo")

    handler = functools.partial(SimpleHTTPRequestHandler, directory=str(served))
    SimpleHTTPRequestHandler.protocol_version = "HTTP/1.1"
    server = ThreadingHTTPServer(("127.0.0.1", urlsplit(url).port or 443), handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(directory / "server.pem")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    print("ready", flush=True)
    server.serve_forever()


main()
