"""A chat completions server on loopback, which gives scripted answers."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SILENCE, HANG_UP = object(), object()


def decision(algorithm, **params):
    return json.dumps({"rationale": {"algorithm": "a", "param": "b"}, "algorithm": algorithm, "params": params})


class _Handler(BaseHTTPRequestHandler):
    """An answer is a reply's text, a raw (status, body, headers), SILENCE or HANG_UP."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"], **body})
        answer = self.server.answers.pop(0) if self.server.answers else self.server.otherwise(body)
        if answer is SILENCE:
            self.server.closing.wait()
        if answer in (SILENCE, HANG_UP):
            return
        if isinstance(answer, str):
            answer = 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": answer}}]}), {}
        status, text, headers = answer
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(text.encode()), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def do_GET(self):
        self.server.requests.append({"path": self.path})

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.answers, server.closing = [], [], threading.Event()
        server.otherwise = lambda body: "OK"
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
