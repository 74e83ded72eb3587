"""A private PostgreSQL server on a free loopback port."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from quickstart.processes import free_port


def find_binaries() -> Path | None:
    """The folder of PostgreSQL's server programs. Debian keeps it off the PATH."""
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
    return Path(found).parent if found else None


class Postgres:
    """A server with one superuser. Its log is copied to ``folder`` when it stops."""

    host = "127.0.0.1"
    username = "postgres"

    def __init__(self, folder: Path, *, fsync: bool = True) -> None:
        binaries = find_binaries()
        if binaries is None:
            raise RuntimeError("PostgreSQL's initdb was not found; install the server package")
        self._binaries = binaries
        self._folder = folder
        self._fsync = "on" if fsync else "off"
        # PostgreSQL refuses to run as root.
        self._os_user = "nobody" if os.geteuid() == 0 else None
        self.port = free_port()
        self.password = secrets.token_hex(8)

    def __enter__(self) -> "Postgres":
        # Not under `folder`, which the server's OS user may be unable to enter.
        self._home = Path(tempfile.mkdtemp(prefix="postgres-"))
        (self._home / "password").write_text(self.password)
        if self._os_user:
            shutil.chown(self._home, self._os_user)
        self._run(
            *("initdb", "--pgdata=data", f"--username={self.username}", "--pwfile=password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"),
        )
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()
        self._folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(self._home / "postgres.log", self._folder)
        shutil.rmtree(self._home)

    def start(self) -> None:
        options = f"-h {self.host} -p {self.port} -c unix_socket_directories= -c max_connections=200"
        options += f" -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=postgres.log", f"--options={options}")

    def stop(self) -> None:
        """Stop as a crash would: open transactions are lost, and the next start recovers."""
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def restart(self) -> None:
        self.stop()
        self.start()

    def create_database(self, name: str, template: str = "template1") -> str:
        """Create a database, empty unless a template is named, and return its URL."""
        server = (f"--host={self.host}", f"--port={self.port}", f"--username={self.username}")
        self._run("createdb", *server, f"--template={template}", name)
        return f"postgresql://{self.username}:{self.password}@{self.host}:{self.port}/{name}"

    def connection(self, database: str) -> dict[str, object]:
        """The fields of an Airflow connection to one of this server's databases."""
        login = {"login": self.username, "password": self.password}
        return {"conn_type": "postgres", "host": self.host, "port": self.port, "schema": database, **login}

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self._binaries / program, *arguments],
            cwd=self._home,
            user=self._os_user,
            env={"PGPASSWORD": self.password, "LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
