"""As much of the Hub as a push needs, on loopback. It keeps every byte that it is sent."""

import base64
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_" + "Zq7" * 12


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)
    commits: int = 0


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # by "datasets/OWNER/NAME" or "models/OWNER/NAME"
        self.requests, self.blobs = [], {}
        self.received = b""  # every request's body, with committed files decoded too
        self.refusal = None  # a status to answer everything with

    def download(self, repo, folder):
        for name, content in self.repos[repo].files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def leaked(self, *secrets):
        received = self.received.lower()
        return [secret for secret in secrets if str(secret).encode().lower() in received]

    def answer(self, path, body):
        if self.refusal:
            return self.refusal, {"error": "Not for you"}
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        if path == "/api/validate-yaml":
            return 200, {"errors": [], "warnings": []}
        if path.endswith("/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            for each in objects:
                each["actions"] = {"upload": {"href": f"{self.url}/blobs/{each['oid']}"}}
            return 200, {"objects": objects}
        if path.startswith("/blobs/"):
            self.blobs[path.removeprefix("/blobs/")] = body
            return 200, {}
        route = re.fullmatch(r"/api/(\w+/([^/]+/[^/]+))(?:/(\w+)/main)?", path)
        if not route or route[1] not in self.repos:
            return 404, {"error": "Not found"}
        repo = self.repos[route[1]]
        if route[3] == "tree":
            return 200, [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in repo.files]
        if route[3] == "preupload":
            names = [each["path"] for each in json.loads(body)["files"]]
            modes = {n: "lfs" if n.endswith((".parquet", ".safetensors")) else "regular" for n in names}
            return 200, {"files": [{"path": n, "uploadMode": modes[n], "shouldIgnore": False} for n in names]}
        if route[3] == "commit":
            self._commit(repo, body)
            return 200, {"commitUrl": f"{self.url}/{route[2]}/commit/{'a' * 40}", "commitOid": "a" * 40}
        return 200, {"id": route[2], "sha": "a" * 40, "private": repo.private, "siblings": []}

    def _create(self, request):
        name, kind = f"{request['organization']}/{request['name']}", request.get("type", "model")
        status = 409 if f"{kind}s/{name}" in self.repos else 200
        private = request.get("visibility") == "private" or request.get("private", False)
        self.repos.setdefault(f"{kind}s/{name}", Repo(private))
        return status, {"url": f"{self.url}/{'datasets/' * (kind == 'dataset')}{name}"}

    def _commit(self, repo, body):
        repo.commits += 1
        for line in map(json.loads, body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                repo.files[value["path"]] = base64.b64decode(value["content"])
                self.received += repo.files[value["path"]]
            elif line["key"] == "lfsFile":
                repo.files[value["path"]] = self.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del repo.files[value["path"]]


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        self.server.requests.append(path)
        if "/commit/" not in path and "/preupload/" not in path:  # base64 can spell a short name by chance
            self.server.received += body
        status, content = self.server.answer(path, body)
        reply = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass
