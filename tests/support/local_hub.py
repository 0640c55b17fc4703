"""A stand-in for the Hugging Face Hub on this machine, which misbehaves on request.

As on the Hub, large files are served by another server, to which the first redirects.
"""

import collections
import hashlib
import json
import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

from harness import output_of, refuse, succeed

Request = collections.namedtuple("Request", "server path token range")
PAGE = 3


def is_large(name):
    return not name.endswith((".json", ".md", ".txt", ".yaml"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def checksum(name, data):
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


def describe(name, data):
    facts = {"type": "file", "path": name, "size": len(data), "oid": git_hash(data)}
    large = {"oid": checksum(name, data), "size": len(data), "pointerSize": 130}
    return facts | {"oid": git_hash(b"pointer"), "lfs": large} if is_large(name) else facts


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, code, body=b"", headers=(), sent=None):
        """With `sent`, the body breaks off after that many bytes."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def send_file(self, data, sent=None, headers=()):
        first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        span = {"Content-Range": f"bytes {first}-{len(data) - 1}/{len(data)}"} if first else {}
        self.reply(206 if first else 200, data[first:], span | dict(headers), sent)

    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        given = (self.headers["Authorization"], self.headers["Range"])
        hub.requests.append(Request(self.server.role, path, *given))
        for (role, ending), faults in hub.faults.items():
            if role == self.server.role and path.endswith(ending) and faults:
                return faults.pop(0)(self)
        if self.server.role == "store":
            commit, name = path[1:].split("/", 1)
            return self.send_file(hub.commits[commit][name])
        return self.answer(hub)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, hub):
        url = urlsplit(self.path)
        owner, model, *rest = url.path.removeprefix("/api/models")[1:].split("/")
        action, revision, *rest = rest or ["revision", "main"]
        if f"{owner}/{model}" == "old/name":
            return self.reply(307, headers={"Location": self.path.replace("old/name", hub.name)})
        if self.headers["Authorization"] == "Bearer hf_stale":
            return self.reply(401, headers={"X-Error-Message": "Invalid credentials"})
        is_allowed = hub.token is None or self.headers["Authorization"] == f"Bearer {hub.token}"
        if f"{owner}/{model}" != hub.name or not is_allowed:
            return self.reply(401, headers={"X-Error-Code": "RepoNotFound"})
        commit = hub.refs.get(unquote(revision), revision)
        if commit not in hub.commits:
            return self.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[commit]
        if action == "revision":
            siblings = [{"rfilename": name} for name in files]
            return self.reply(200, {"id": hub.name, "sha": commit, "siblings": siblings})
        if action == "tree":
            first = int(parse_qs(url.query).get("cursor", [0])[0])
            link = {"Link": f'<{hub.url}{url.path}?cursor={first + PAGE}>; rel="next"'}
            page = [hub.describe(*pair) for pair in sorted(files.items())[first : first + PAGE]]
            return self.reply(200, page, link if first + PAGE < len(files) else {})
        name = unquote("/".join(rest))
        if name not in files:
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        tag = f'"{checksum(name, files[name])}"'
        if not is_large(name):
            return self.send_file(files[name], headers={"X-Repo-Commit": commit, "ETag": tag})
        facts = {"X-Repo-Commit": commit, "X-Linked-ETag": tag, "X-Linked-Size": len(files[name])}
        return self.reply(
            302, b"Found", facts | {"Location": f"{hub.store}/{commit}/{quote(name)}"}
        )


def self_signed():
    """A server's TLS, with its certificate in certificate.pem"""
    output_of(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", "key.pem", "-out", "certificate.pem"),
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "key.pem")
    return tls


class Hub:
    """It has one repository."""

    name = "lab/model"

    def __init__(self, tls=None):
        self.commits, self.refs, self.faults, self.requests, self.servers = {}, {}, {}, [], []
        self.token, self.describe = None, describe
        self.url, self.store = self.serve("hub", tls), self.serve("store", None)
        self.home = Path("home").resolve()
        self.home.mkdir()
        self.cache = self.home / "hub/models--lab--model"

    def serve(self, role, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role, server.handle_error = self, role, lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        while self.servers:
            server = self.servers.pop()
            server.shutdown()
            server.server_close()

    def publish(self, files, revision="main"):
        """Gives the folder that the commit will have in the cache."""
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit], self.refs[revision] = files, commit
        return self.cache / "snapshots" / commit

    def fail(self, role, ending, *faults):
        """Each fault answers one request whose path has this ending."""
        self.faults[role, ending] = list(faults)

    def environment(self, **changes):
        """A value of None takes the variable out."""
        own = {"HF_ENDPOINT": self.url, "HF_HOME": self.home, "HF_HUB_OFFLINE": None}
        whole = os.environ | own | {"no_proxy": "127.0.0.1"} | changes
        return {name: str(value) for name, value in whole.items() if value is not None}

    def downloads(self):
        return [request for request in self.requests if request.server == "store"]


def pull(hub, name=None, **variables):
    return succeed("pull", name or hub.name, env=hub.environment(**variables))


def refuse_pull(hub, status, words, name=None, **variables):
    job = ["pull", name or hub.name, "--quiet", "--retries", 0]
    refuse(status, words, *job, env=hub.environment(**variables))


def files_in(folder):
    paths = [path for path in folder.rglob("*") if not path.is_dir()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
