"""Fetching a model from a hub, which is imitated here."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

COMMIT = "a" * 40
WEIGHTS = b"some weights"
FILE = {"type": "file", "path": "model.safetensors", "size": len(WEIGHTS), "oid": "b" * 40}
MODEL = {"id": "some/model", "sha": COMMIT, "siblings": [{"rfilename": FILE["path"]}]}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", FILE["oid"])
        self.send_header("Content-Length", str(len(self.body())))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body())

    def body(self):
        if not self.path.startswith("/api/"):
            return WEIGHTS
        return json.dumps([FILE] if "/tree/" in self.path else MODEL).encode()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_HUB_OFFLINE")
        yield
        server.shutdown()


@pytest.mark.usefixtures("hub")
def test_a_model_downloads_though_the_timeouts_are_set_to_years(monkeypatch):
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.setenv(name, str(10**9))
    code = "from cr_ros.models.load import locate; print(locate('some/model'))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip(), FILE["path"]).read_bytes() == WEIGHTS
