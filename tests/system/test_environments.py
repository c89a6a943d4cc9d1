import sys

from jetson_wheels.system import environments, processes
from machine_roots import write
from small_files import wheel
from support import run


def test_the_users_python_and_pip_settings_do_not_leave_a_package_out(tmp_path, monkeypatch):
    wheel(tmp_path / "wheels", "needed", "1", {"needed.py": ""})
    # As ROS's setup script leaves it: a folder that has the package already.
    write(tmp_path / "ros", {"needed-1.dist-info/METADATA": "Name: needed\nVersion: 1\n"})
    variables = {
        "JETSON_WHEELS_ENVIRONMENTS": tmp_path / "environments",
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": tmp_path / "wheels",
        "PYTHONPATH": tmp_path / "ros",
        "PIP_USER": 1,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    python = environments.provide("demo", ["needed"], offline=False)
    assert str(python) != sys.executable
    assert str(tmp_path / "environments") in run(python, "-c", "import needed; print(needed)")


def test_the_tools_keep_their_bytecode_where_an_image_forbids_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    (tmp_path / "library.py").touch()
    command = [sys.executable, "-c", "import library"]
    processes.run(command, cwd=tmp_path, env=environments.clean_variables())
    assert list(tmp_path.glob("__pycache__/library.*.pyc"))
