"""A Hugging Face hub on loopback, with faults on demand.

Its routes, headers and error codes are those that huggingface_hub reads, and a test runs that
client against it. As on the real hub, large files are served by a second host.
"""

import hashlib
import json
import select
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit


def is_large(path):
    return path.lower().endswith((".gguf", ".safetensors"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def hub_hash(path, data):
    return hashlib.sha256(data).hexdigest() if is_large(path) else git_hash(data)


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    bytes_sent: int = 0


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    # After this many bytes of the body, hang up, or first wait until the test lets go.
    stop_after: int | None = None
    hold: threading.Event | None = None
    resumes: bool = False


def json_answer(value, **headers):
    return Answer(body=json.dumps(value).encode(), headers=headers)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def record(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers)
        self.server.requests.append(request)
        return request

    def do_GET(self):
        request = self.record()
        answer = self.server.answer(request)
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        first = answer.body[: answer.stop_after]
        request.bytes_sent = len(first)
        self.wfile.write(first)
        if answer.hold:
            answer.hold.wait(60)
        if answer.resumes:
            request.bytes_sent = len(answer.body)
            self.wfile.write(answer.body[len(first) :])
        elif answer.stop_after is not None:
            self.close_connection = True

    do_HEAD = do_GET

    def do_CONNECT(self):
        """As a proxy, tunnels to the test's own servers and nowhere else."""
        self.record()
        self.close_connection = True
        if self.path not in self.server.tunnels:
            self.send_error(407)
            return
        host, port = self.path.split(":")
        with socket.create_connection((host, int(port))) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                other[ready[0]].sendall(data)


class Server(ThreadingHTTPServer):
    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = answer
        self.requests = []
        self.tunnels = set()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up in the middle of answers on purpose."""

    def close(self):
        self.shutdown()
        self.server_close()


class ScriptedHub:
    def __init__(self, tls=None):
        self.commits = {}  # (repository, commit) -> {path: bytes}
        self.heads = {}
        self.private = {}  # repository -> the token that may read it
        self.gated = {}
        self.page_size = 1000
        self.honours_range = True
        self.has_tree_route = True
        self.faults = []
        self.api = Server(lambda request: self.with_faults(request, self.route), tls)
        self.cdn = Server(lambda request: self.with_faults(request, self.serve_blob), tls)
        self.url = self.api.url

    def close(self):
        self.api.close()
        self.cdn.close()

    def publish(self, repository, files):
        commit = git_hash(b"commit %d" % len(self.commits))
        self.commits[repository.lower(), commit] = dict(files)
        self.heads[repository.lower()] = commit
        return commit

    def fault(self, part_of_target, change, times=1):
        """`change(answer)` alters or replaces the next answers to targets with that part."""
        self.faults.append({"part": part_of_target, "change": change, "times": times})

    def downloads(self):
        """The requests for the contents of large files."""
        return [request for request in self.cdn.requests if request.method == "GET"]

    def forget_requests(self):
        self.api.requests.clear()
        self.cdn.requests.clear()

    def with_faults(self, request, route):
        answer = route(request)
        for fault in self.faults:
            if fault["times"] > 0 and fault["part"] in request.target:
                fault["times"] -= 1
                return fault["change"](answer) or answer
        return answer

    def route(self, request):
        url = urlsplit(request.target)
        parts = unquote(url.path).strip("/").split("/")
        is_api = parts[:2] == ["api", "models"]
        owner, name, action, revision, *path = parts[2:] if is_api else parts
        repository = f"{owner}/{name}".lower()
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if repository not in self.heads or self.private.get(repository, token) != token:
            return Answer(404 if token else 401, headers={"X-Error-Code": "RepoNotFound"})
        commit = self.heads[repository] if revision == "main" else revision
        files = self.commits[repository, commit]
        may_read = self.gated.get(repository, token) == token
        if action == "revision":
            siblings = [{"rfilename": file} for file in files]
            return json_answer({"id": f"{owner}/{name}", "sha": commit, "siblings": siblings})
        if action == "tree":
            return self.list_tree(url, files, may_read) if self.has_tree_route else Answer(404)
        if not may_read:
            return Answer(403 if token else 401, headers={"X-Error-Code": "GatedRepo"})
        return self.resolve(request, repository, commit, "/".join(path))

    def list_tree(self, url, files, may_read):
        entries = [{"type": "directory", "oid": git_hash(b""), "size": 0, "path": "extra.gguf"}]
        for path, data in files.items():
            entry = {"type": "file", "oid": git_hash(data), "size": len(data), "path": path}
            if is_large(path):
                shown = hub_hash(path, data) if may_read else "*" * 64
                entry["oid"] = git_hash(b"a pointer")
                entry["lfs"] = {"oid": shown, "size": len(data), "pointerSize": 134}
            entries.append(entry)
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + self.page_size
        link = f'<{self.url}{url.path}?recursive=true&cursor={end}>; rel="next"'
        return json_answer(entries[start:end], **({"Link": link} if end < len(entries) else {}))

    def resolve(self, request, repository, commit, path):
        data = self.commits[repository, commit].get(path)
        if data is None:
            return Answer(404, headers={"X-Error-Code": "EntryNotFound"})
        tag = f'"{hub_hash(path, data)}"'
        if not is_large(path):
            answer = self.serve(request, data)
            answer.headers |= {"ETag": tag, "X-Repo-Commit": commit}
            return answer
        location = f"{self.cdn.url}/blob/{repository}/{commit}/{quote(path)}?signature=s3cret"
        headers = {"X-Linked-Etag": tag, "X-Linked-Size": len(data), "X-Repo-Commit": commit}
        return Answer(302, b"Found. Redirecting.", {"Location": location, **headers})

    def serve_blob(self, request):
        _, _, owner, name, commit, path = unquote(urlsplit(request.target).path).split("/", 5)
        return self.serve(request, self.commits[f"{owner}/{name}", commit][path])

    def serve(self, request, data):
        if "range" not in request.headers or not self.honours_range:
            return Answer(body=data)
        first, last = request.headers["range"].removeprefix("bytes=").split("-")
        start, end = int(first), min(int(last or len(data)) + 1, len(data))
        span = f"bytes {start}-{end - 1}/{len(data)}"
        return Answer(206, data[start:end], {"Content-Range": span})
