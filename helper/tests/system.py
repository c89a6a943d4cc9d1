"""A machine's root folder, on which a fix that needs `sudo` can run as it is printed.

apt, dpkg and usermod are the real programs, confined to that folder.
"""

import hashlib
import os
import shutil
import subprocess

from machine_roots import write

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_APT = """
Dir "{root}";
Dir::State::status "{root}/var/lib/dpkg/status";
APT::Get::Assume-Yes "true";
APT::Sandbox::User "root";
DPkg::Options {{ "--root={root}"; "--force-not-root"; "--log=/dev/null"; }};
"""
_FOLDERS = "etc/apt/preferences.d var/cache/apt var/lib/apt/lists var/lib/dpkg/updates var/log/apt"


class System:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "root"
        for name in _FOLDERS.split():
            (self.root / name).mkdir(parents=True)
        source = f"deb [trusted=yes] file:{folder}/debs ./\n"
        write(self.root, {"etc/apt/sources.list": source, "var/lib/dpkg/status": ""})
        write(folder, {"apt.conf": _APT.format(root=self.root)})
        self.program("sudo", 'exec "$@"')
        self.program("usermod", f'exec {shutil.which("usermod", path=_PATH)} -P "$ROOT" "$@"')
        # Whatever would act on the machine that runs the tests fails, until a test stands in.
        for name in ("conda", "docker", "reboot", "sysctl", "ubuntu-drivers"):
            self.program(name, "exit 127")

    def program(self, name, script):
        write(self.folder, {f"bin/{name}": f"#!/bin/sh -e\n{script}\n"})
        (self.folder / "bin" / name).chmod(0o755)

    def offer(self, packages):
        """Fill apt's one source. Each package is a name with its files."""
        debs, entries = self.folder / "debs", []
        debs.mkdir()
        for name, files in packages.items():
            control = (
                f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"
            )
            tree = write(self.folder / name, {"DEBIAN/control": control, **files})
            (tree / "DEBIAN").chmod(0o755)
            self.run(f"dpkg-deb -Znone --build '{tree}' '{debs}/{name}.deb'")
            data = (debs / f"{name}.deb").read_bytes()
            digest = hashlib.sha256(data).hexdigest()
            entries.append(f"{control}Filename: {name}.deb\nSize: {len(data)}\nSHA256: {digest}\n")
        write(debs, {"Packages": "\n".join(entries)})
        self.run("apt-get update")

    def installed(self):
        return {path.stem for path in self.root.glob("var/lib/dpkg/info/*.list")}

    def run(self, line):
        variables = {
            "PATH": f"{self.folder}/bin{os.pathsep}{_PATH}",
            "APT_CONFIG": str(self.folder / "apt.conf"),
            "ROOT": str(self.root),
            "USER": "ada",
        }
        done = subprocess.run(line, shell=True, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
