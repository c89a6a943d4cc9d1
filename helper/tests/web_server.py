"""A loopback web server with a password, ranges and redirects, which remembers its requests."""

import base64
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, login = self.server, self.headers.get("Authorization")
        login = login and base64.b64decode(login.split()[1]).decode()
        server.logins.append(login)
        path = server.folder / unquote(self.path).lstrip("/")
        path = path / "index.html" if path.is_dir() else path
        if server.login and login != server.login:
            return self._send(401, {"WWW-Authenticate": 'Basic realm="index"'})
        if server.portal == "redirect" and self.path != "/login":
            return self._send(302, {"Location": "/login"})
        if server.portal and (server.portal != "wheel" or self.path.endswith(".whl")):
            return self._send(200, {}, b"\n<!DOCTYPE html><p>Welcome to our network")
        if server.elsewhere and self.path.endswith(".whl"):
            return self._send(308, {"Location": server.elsewhere + self.path[1:]})
        if not path.is_file():
            return self._send(404, {})
        data = path.read_bytes()
        headers = {"Content-Type": "text/html" if path.suffix == ".html" else "application/zip"}
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if span and server.ranges:
            headers["Content-Range"] = f"bytes {span[1]}-{span[2]}/{len(data)}"
            return self._send(206, headers, data[int(span[1]) : int(span[2]) + 1])
        return self._send(200, headers, data)

    do_HEAD = do_GET  # uv asks whether ranges work

    def _send(self, status, headers, data=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        data = b"" if self.command == "HEAD" else data
        self.server.sent += len(data)
        self.wfile.write(data[:-9] if self.server.cut and self.path.endswith(".whl") else data)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(folder, login=None, ranges=True, elsewhere=None, cut=False, tls=None, portal=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    vars(server).update(folder=folder, login=login, ranges=ranges, elsewhere=elsewhere, cut=cut)
    server.logins, server.sent, server.portal = [], 0, portal
    server.handle_error = lambda *arguments: None  # a client may hang up early
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def with_login(url, login):
    return url.replace("://", f"://{login}@")
