"""Starts PostgreSQL, MariaDB and Redis on loopback, with their data in a temporary folder."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support import eventually

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
NOBODY = 65534
# The databases refuse to run as root.
ACCOUNT = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def _server(arguments, folder, probe, stop):
    with subprocess.Popen(arguments, cwd=folder, **ACCOUNT, **QUIET) as server:
        try:
            assert eventually(lambda: subprocess.run(probe, **QUIET).returncode == 0, 60), arguments
            yield
        finally:
            server.send_signal(stop)


def _postgresql(folder, port):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    create = [
        programs / "initdb",
        "-D",
        "pg",
        "-U",
        "app",
        "-A",
        "trust",
        "--no-sync",
        "-E",
        "UTF8",
    ]
    subprocess.run([*create, "--no-locale"], cwd=folder, check=True, **ACCOUNT, **QUIET)
    start = [programs / "postgres", "-D", "pg", "-F", "-h", "127.0.0.1", "-p", port, "-k", folder]
    probe = [programs / "pg_isready", "-h", "127.0.0.1", "-p", port]
    return _server(start, folder, probe, stop=signal.SIGQUIT)


def _mariadb(folder, port):
    settings = ["--no-defaults", f"--datadir={folder}/maria", "--innodb-log-file-size=4M"]
    subprocess.run(["mariadb-install-db", *settings], cwd=folder, check=True, **ACCOUNT, **QUIET)
    start = [shutil.which("mariadbd", path="/usr/sbin"), *settings, "--skip-grant-tables"]
    start += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/maria.sock"]
    start += ["--innodb-lock-wait-timeout=3600"]
    probe = ["mariadb", "--no-defaults", "-h", "127.0.0.1", "-P", port, "-e", "select 1"]
    return _server(start, folder, probe, stop=signal.SIGKILL)


def _redis(folder, port):
    start = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    return _server(start, folder, ["redis-cli", "-p", port, "ping"], stop=signal.SIGKILL)


@contextlib.contextmanager
def backends():
    """Yields the environment in which a sample finds them."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if ACCOUNT:
            os.chown(folder, NOBODY, NOBODY)
        servers = {"PGPORT": _postgresql, "MYSQL_PORT": _mariadb, "REDIS_PORT": _redis}
        ports = {name: str(free_port()) for name in servers}
        for name, server in servers.items():
            stack.enter_context(server(folder, ports[name]))
        postgresql = {"PGHOST": "127.0.0.1", "PGUSER": "app", "PGDATABASE": "postgres"}
        yield {"PATH": os.environ["PATH"], "PG_SOCKET_FOLDER": folder, **postgresql, **ports}
