"""A throw-away Airflow 2 or 3 cluster on 127.0.0.1."""

import base64
import json
import os
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from quickstart.processes import Service, free_port, wait_until


class Cluster:
    """Airflow's services, run natively from one folder with generated secrets.

    Args:
        home: The cluster's folder. DAG files go in ``cluster.dags``, and each service's log is written here.
        python: The interpreter of an environment that has Airflow.
        database_url: A PostgreSQL database to use instead of SQLite.
        services: Any of ``api``, ``scheduler``, ``dag-processor`` and ``triggerer``.
        fab: Use FAB's users and roles on Airflow 3, as Airflow 2 always does.
        env: More environment variables, such as ``AIRFLOW__...`` settings.
        port: The port to use if it is free.
    """

    username = "admin"

    def __init__(
        self,
        home: Path,
        *,
        python: str | Path = sys.executable,
        database_url: str | None = None,
        services: Iterable[str] = ("api", "scheduler", "dag-processor"),
        fab: bool = False,
        env: Mapping[str, str] | None = None,
        port: int | None = None,
    ) -> None:
        self.home = home
        self.dags = home / "dags"
        self.dags.mkdir(parents=True, exist_ok=True)
        self.python = Path(python)
        installed = next(self.python.parents[1].glob("lib/*/site-packages/apache_airflow-*.dist-info"))
        self.version = installed.stem.partition("-")[2]
        self.is_airflow_2 = self.version.startswith("2.")
        self.port = free_port(port or 0)
        self.url = f"http://127.0.0.1:{self.port}"
        self.password = secrets.token_hex(8)
        self._fab = fab or self.is_airflow_2
        self._wanted = tuple(services)
        self.services: dict[str, Service] = {}
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_HOME": str(home),
            "PYTHONDONTWRITEBYTECODE": "",  # or every service and command compiles Airflow anew
            **{f"AIRFLOW__{key.upper()}": str(value) for key, value in self._settings(database_url).items()},
            **(env or {}),
        }

    def __enter__(self) -> "Cluster":
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def start(self) -> None:
        """Create the database and the admin user, start the services, and wait for the API."""
        self.airflow("db", "migrate")
        if self._fab:
            self.airflow(
                *(
                    "users",
                    "create",
                    "--role",
                    "Admin",
                    "--username",
                    self.username,
                    "--password",
                    self.password,
                ),
                *("--firstname", "Cluster", "--lastname", "Admin", "--email", "admin@example.invalid"),
            )
        else:
            passwords = self.home / "passwords.json"
            passwords.touch(0o600)
            passwords.write_text(json.dumps({self.username: self.password}))
        # The API goes last, because only its start waits.
        for name in sorted(self._wanted, key=lambda name: name == "api"):
            self.start_service(name)

    def stop(self) -> None:
        for name in list(self.services):
            self.stop_service(name)

    def start_service(self, name: str) -> None:
        if name == "dag-processor" and self.is_airflow_2:
            return  # the scheduler runs it
        arguments = {
            "api": ["webserver" if self.is_airflow_2 else "api-server"],
            "scheduler": ["scheduler", "--skip-serve-logs"],
            "triggerer": ["triggerer", "--skip-serve-logs"],
            "dag-processor": ["dag-processor"],
        }[name]
        if name == "api":
            (self.home / "airflow-webserver.pid").unlink(missing_ok=True)
        self.services[name] = Service([self._executable, *arguments], self.home / f"{name}.log", self.env)
        if name == "api":
            self.wait(self._api_answers, "the API")

    def stop_service(self, name: str) -> None:
        self.services.pop(name).stop()

    def airflow(self, *arguments: str) -> str:
        """Run Airflow's command line and return its output."""
        done = subprocess.run([self._executable, *arguments], env=self.env, capture_output=True, text=True)
        log = self.home / "cli.log"
        with log.open("a") as output:
            output.write(done.stdout + done.stderr)
        if done.returncode:
            raise RuntimeError(f"airflow {' '.join(arguments[:2])} failed; see {log}\n{done.stderr[-2000:]}")
        return done.stdout

    @cached_property
    def api(self) -> httpx.Client:
        """The REST API, as the admin."""
        client = httpx.Client(
            base_url=f"{self.url}/api/v{1 if self.is_airflow_2 else 2}",
            timeout=60,
            trust_env=False,
            # A kept connection can be closed by the server just as it is used again.
            limits=httpx.Limits(keepalive_expiry=1),
        )
        if self.is_airflow_2:
            client.auth = (self.username, self.password)
        else:
            login = {"username": self.username, "password": self.password}
            token = client.post(f"{self.url}/auth/token", json=login).raise_for_status().json()["access_token"]
            client.headers["Authorization"] = f"Bearer {token}"
        return client

    @property
    def connection(self) -> dict[str, Any]:
        """The fields of an Airflow connection to this cluster's API."""
        return {"conn_type": "http", "host": self.url, "login": self.username, "password": self.password}

    def add_connection(self, conn_id: str, **fields: Any) -> None:
        if isinstance(fields.get("extra"), dict):
            fields["extra"] = json.dumps(fields["extra"])
        body = {"connection_id": conn_id, "conn_type": "http", **fields}
        self.api.post("connections", json=body).raise_for_status()

    def wait_for_dag(self, dag_id: str) -> None:
        self.wait(lambda: self.api.get(f"dags/{dag_id}/details").is_success, f"DAG {dag_id!r} to be parsed")

    def trigger(self, dag_id: str, logical_date: datetime | str | None = None, **body: Any) -> str:
        """Start a run and return its id."""
        if logical_date or not self.is_airflow_2:
            body["logical_date"] = logical_date
        body = {key: value.isoformat() if isinstance(value, datetime) else value for key, value in body.items()}
        return str(self.api.post(f"dags/{dag_id}/dagRuns", json=body).raise_for_status().json()["dag_run_id"])

    def wait_for_run(self, dag_id: str, run_id: str, timeout: float = 180) -> str:
        """Wait for a run to finish and return its state."""

        def final_state() -> str | None:
            state = self.api.get(f"dags/{dag_id}/dagRuns/{run_id}").json().get("state")
            return str(state) if state in ("success", "failed") else None

        return str(self.wait(final_state, f"run {run_id!r} of {dag_id!r} to finish", timeout))

    def wait(self, check: Callable[[], Any], what: str, timeout: float = 180) -> Any:
        """Return the first true result of ``check``, or fail as soon as a service dies."""

        def check_while_running() -> Any:
            for service in self.services.values():
                service.check_running()
            return check()

        return wait_until(check_while_running, f"{what}; the logs are in {self.home}", timeout)

    def _api_answers(self) -> bool:
        path = "api/v1/version" if self.is_airflow_2 else "api/v2/version"
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/{path}", trust_env=False, verify=False).is_success
        return False

    @property
    def _executable(self) -> Path:
        return self.python.with_name("airflow")

    def _settings(self, database_url: str | None) -> dict[str, object]:
        settings: dict[str, object] = {
            "core__load_examples": False,
            "core__parallelism": 4,  # each slot is an idle process
            "core__fernet_key": base64.urlsafe_b64encode(os.urandom(32)).decode(),
            "core__dagbag_import_timeout": 120,
        }
        if database_url:
            url = database_url.replace("postgresql://", "postgresql+psycopg2://")
            settings |= {"database__sql_alchemy_conn": url, "core__executor": "LocalExecutor"}
        if self.is_airflow_2:
            return settings | {
                "webserver__web_server_host": "127.0.0.1",
                "webserver__web_server_port": self.port,
                "webserver__base_url": self.url,
                "webserver__workers": 1,
                "webserver__secret_key": secrets.token_hex(16),
                "api__auth_backends": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
                "scheduler__dag_dir_list_interval": 2,
                "usage_data_collection__enabled": False,
            }
        if self._fab:
            settings |= {
                "core__auth_manager": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
                "database__external_db_managers": "airflow.providers.fab.auth_manager.models.db.FABDBManager",
            }
        return settings | {
            "api__host": "127.0.0.1",
            "api__port": self.port,
            "api__base_url": self.url,
            "api__workers": 1,
            "api__secret_key": secrets.token_hex(16),
            "api_auth__jwt_secret": secrets.token_hex(32),
            "core__simple_auth_manager_users": f"{self.username}:admin",
            "core__simple_auth_manager_passwords_file": self.home / "passwords.json",
            "workers__execution_api_timeout": 60,  # a first request is slow on a small, busy machine
            "dag_processor__refresh_interval": 2,
            "dag_processor__bundle_refresh_check_interval": 1,
        }
