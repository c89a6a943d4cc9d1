"""Real servers on loopback, behind the password of `LOGIN`."""

import base64
import hashlib
import socket
import subprocess
import time
from contextlib import contextmanager

USER, PASSWORD = "fleet", "hunter2"
LOGIN = f"{USER}:{PASSWORD}"


def password_file(folder):
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (folder / "htpasswd").write_text(f"{USER}:{{SHA}}{digest}\n")
    return folder / "htpasswd"


@contextmanager
def server(command_for_port):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(command_for_port(port), stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            assert process.poll() is None, "the server did not start"
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.terminate()
