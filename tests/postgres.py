"""A real PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import program

PASSWORD = "s3cret-pw"


class Postgres:
    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debian[-1] if debian else program("initdb", "install PostgreSQL, the server")
        self._bin = Path(initdb).parent
        self._folder = Path(tempfile.mkdtemp(prefix="supervisor-postgres-"))
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]

    def _run(self, name, *args):
        user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        command = [self._bin / name, "-D", self._folder / "data", *args]
        done = subprocess.run(command, user=user, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            shutil.chown(self._folder, "nobody")
        self._run(
            "initdb",
            "-U",
            "tests",
            "-A",
            "password",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        self.start()
        return self

    def __exit__(self, *error):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self._run("pg_ctl", "-o", options, "-l", "log", "-w", "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-m", mode, "-w", "stop")

    def url(self, name="postgres"):
        return f"postgresql://tests:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"db{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
