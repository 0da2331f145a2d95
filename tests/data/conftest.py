import math
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from fedstudy.data.sources import decode, identify
from fedstudy.study.dataset_kinds import DATASETS


@pytest.fixture
def source_of(tmp_path):
    """Identify the dataset of a study's row, with the study in `tmp_path`."""

    def source_of(kind, module_digest=str, **keys):
        row = DATASETS[kind](kind=kind, **keys)
        return identify(row, tmp_path / "data", tmp_path, module_digest, tmp_path / "memos")

    return source_of


@pytest.fixture
def read_folder(source_of):
    return lambda **keys: decode(source_of("folder", path="f", **keys))


class Mirror(BaseHTTPRequestHandler):
    """Serves `server.files` by path and query, with the faults that a test sets on the server."""

    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(start)
        server.on_request()
        content = server.files.get(self.path)
        if content is None or len(server.starts) > server.most_requests:
            return self.send_error(404)
        if not server.honours_range:
            start = 0
        if start >= len(content):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("Content-Type", server.content_type)
        self.end_headers()
        with suppress(ConnectionError):
            return self.wfile.write(content[start:][: server.cut_after])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(monkeypatch):
    """Start a server on the loopback interface."""
    monkeypatch.setenv("no_proxy", "*")
    servers = []

    def mirror(files, **faults):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
        server.files = files
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.starts = []
        server.honours_range = True
        server.cut_after = None
        server.most_requests = math.inf
        server.content_type = "application/octet-stream"
        server.on_request = lambda: None
        vars(server).update(faults)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield mirror
    for server in servers:
        server.shutdown()
        server.server_close()
