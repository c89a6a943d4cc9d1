"""A stand-in for GitHub on loopback: what the real `gh` asks of it, downloads and Pages."""

import http.server
import json
import re
import sys
import threading
from urllib.parse import parse_qs, unquote, urlsplit

from support import git, run

REPOSITORY = "fleet/wheels"
API = f"http://api.github.localhost/repos/{REPOSITORY}"


class GitHub(http.server.ThreadingHTTPServer):
    def __init__(self, folder, private=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.private = f"http://127.0.0.1:{self.server_port}", private
        self.remote, self.pages = folder / "remote.git", folder / "pages"
        run("git", "init", "-q", "--bare", self.remote)
        self.pages.mkdir()
        # The files of each tag's release, and the checksum files that were attested.
        self.releases, self.attested = {}, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        # gh asks in two ways at once, and hangs up on the slower.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, address)

    def release(self, tag):
        url = f"{API}/releases/{tag}"
        assets = [{"name": name, "url": f"{url}/assets/{name}"} for name in self.releases[tag]]
        return {
            "id": 1,
            "tag_name": tag,
            "published_at": "2025-01-01T00:00:00Z",
            "url": url,
            "upload_url": f"{url}/assets{{?name,label}}",
            "assets": assets,
        }

    def api(self, method, path, query, body):
        """The answer to a request under this repository, or None for a 404."""
        match method, path.split("/"):
            case "GET" | "HEAD", ["releases", "tags", tag] if tag in self.releases:
                return self.release(tag)
            case "POST", ["releases"] if (tag := json.loads(body)["tag_name"]) not in self.releases:
                self.releases[tag] = {}
                return self.release(tag)
            case "PATCH", ["releases", tag]:
                return self.release(tag)
            case "POST", ["releases", tag, "assets"] if query["name"][0] not in self.releases[tag]:
                self.releases[tag][query["name"][0]] = body
                return {"name": query["name"][0]}
            case "DELETE", ["releases", tag, "assets", name]:
                del self.releases[tag][name]
                return {}
            case "GET", ["pages"]:
                return {"build_type": "legacy", "source": {"branch": "index", "path": "/"}}
            case "POST", ["pages", "builds"]:
                git(self.remote, "--work-tree", self.pages, "checkout", "-q", "index", "--", ".")
                return {"status": "queued"}

    def graphql(self, request):
        if "ref(" not in request["query"]:
            return {"data": {"repository": {"release": None}}}
        found = git(self.remote, "for-each-ref", request["variables"]["tagName"])
        return {"data": {"repository": {"ref": {"id": "tag"} if found else None}}}

    def file(self, path):
        if match := re.fullmatch(f"/{REPOSITORY}/releases/download/(.+)/(.+)", path):
            return None if self.private else self.releases.get(match[1], {}).get(match[2])
        page = self.pages / path.removeprefix("/pages/")
        return page.read_bytes() if path.startswith("/pages/") and page.is_file() else None


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        url, prefix = urlsplit(self.path), f"/repos/{REPOSITORY}/"
        body, path = self.rfile.read(int(self.headers["Content-Length"] or 0)), unquote(url.path)
        if path == "/graphql":
            found = self.server.graphql(json.loads(body))
        elif path.startswith(prefix):
            found = self.server.api(
                self.command, path.removeprefix(prefix), parse_qs(url.query), body
            )
        else:
            found = self.server.file(path)
        data = found if isinstance(found, bytes) else json.dumps(found or {}).encode()
        self.send_response(404 if found is None else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        pass
