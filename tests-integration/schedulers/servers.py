"""Real Dagster and Prefect servers, each from an environment of its own, with short ways to give them a history."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import httpx

from quickstart import WORK, environments
from quickstart.processes import Service, free_port, wait_until

JOBS = Path(__file__).parent / "jobs"
DAGSTER_SETTINGS = """
telemetry: {enabled: false}
run_retries: {enabled: true}
run_coordinator: {module: dagster.core.run_coordinator, class: DefaultRunCoordinator}
"""


def programs(name, *packages):
    return environments.build(WORK / "envs" / name, "3.11", "-c", environments.constraints(name), *packages).parent


class Server:
    def __init__(self, home, **settings):
        self.home = home
        self.port = free_port()
        self.root = f"http://127.0.0.1:{self.port}"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "DO_NOT_TRACK": "1", **settings}
        self.http = httpx.Client(timeout=120, trust_env=False)
        self.services = []

    def start(self, *command):
        self.services.append(Service(command, self.home / f"{command[0].name}.log", self.env))

    def wait_for(self, url):
        def answers():
            for service in self.services:
                service.check_running()
            with suppress(httpx.TransportError):
                return self.http.get(url).is_success

        wait_until(answers, url, timeout=300)

    def close(self):
        self.http.close()
        for service in self.services:
            service.stop()


class Dagster(Server):
    """A webserver behind a path prefix, and the daemon that launches schedules, backfills and retries."""

    def __init__(self, home):
        super().__init__(home, DAGSTER_HOME=str(home))
        self.url = f"{self.root}/prod"
        self.connection = {"conn_type": "http", "host": self.url}

    def open(self):
        folder = programs("dagster", "dagster", "dagster-webserver")
        (self.home / "dagster.yaml").write_text(DAGSTER_SETTINGS)
        code = ["--python-file", JOBS / "dagster_definitions.py"]
        self.start(
            folder / "dagster-webserver", *code, "--host=127.0.0.1", f"--port={self.port}", "--path-prefix=/prod"
        )
        self.wait_for(f"{self.url}/server_info")
        self.start(folder / "dagster-daemon", "run", *code)
        [repository] = self.ask(
            "{ repositoriesOrError { ... on RepositoryConnection { nodes { location { name } } } } }"
        )["nodes"]
        self.location = repository["location"]["name"]
        self.repository = {"repositoryLocationName": self.location, "repositoryName": "__repository__"}

    def ask(self, query, **variables):
        answer = self.http.post(f"{self.url}/graphql", json={"query": query, "variables": variables})
        assert answer.is_success, answer.text
        [result] = answer.json()["data"].values()
        assert "message" not in result, result
        return result

    def launch(self, job, key=None, *, assets=None, checks=None, ops=None, steps=None, parent=None, tags=None):
        """Launch a run as the UI does, wait for its end, and return its id."""
        tags = {**(tags or {}), **({"dagster/partition": key} if key else {})}
        selector = {"jobName": job, "solidSelection": ops, "assetCheckSelection": checks, **self.repository}
        selector["assetSelection"] = assets and [{"path": [name]} for name in assets]
        metadata = {
            "tags": [{"key": k, "value": v} for k, v in tags.items()],
            "parentRunId": parent,
            "rootRunId": parent,
        }
        query = """mutation($run: ExecutionParams!) { launchRun(executionParams: $run) {
            ... on LaunchRunSuccess { run { runId } } ... on Error { message } } }"""
        run = {"selector": selector, "executionMetadata": metadata, "stepKeys": steps}
        return self.finished(runIds=[self.ask(query, run=run)["run"]["runId"]])

    def reexecute(self, run_id, strategy):
        query = """mutation($again: ReexecutionParams!) { launchRunReexecution(reexecutionParams: $again) {
            ... on LaunchRunSuccess { run { runId } } ... on Error { message } } }"""
        return self.finished(
            runIds=[self.ask(query, again={"parentRunId": run_id, "strategy": strategy})["run"]["runId"]]
        )

    def backfill(self, job, keys):
        query = """mutation($backfill: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $backfill) {
            ... on LaunchBackfillSuccess { backfillId } ... on Error { message } } }"""
        selector = {"partitionSetName": f"{job}_partition_set", "repositorySelector": self.repository}
        return self.ask(query, backfill={"selector": selector, "partitionNames": keys})["backfillId"]

    def finished(self, **runs_filter):
        query = "query($filter: RunsFilter) { runsOrError(filter: $filter) { ... on Runs { results { runId } } } }"
        ended = {"statuses": ["SUCCESS", "FAILURE"], **runs_filter}
        runs = wait_until(lambda: self.ask(query, filter=ended)["results"], f"a run with {runs_filter}", interval=0.5)
        return runs[0]["runId"]

    def delete(self, run_id):
        self.ask("mutation($id: String!) { deleteRun(runId: $id) { ... on Error { message } } }", id=run_id)


class Prefect(Server):
    """A server with basic auth, CSRF protection and pages of at most five rows."""

    def __init__(self, home):
        password = secrets.token_hex(8)
        super().__init__(
            home,
            PREFECT_HOME=str(home),
            PREFECT_SERVER_ANALYTICS_ENABLED="false",
            PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
            PREFECT_SERVER_UI_ENABLED="false",
            PREFECT_SERVER_API_AUTH_STRING=f"admin:{password}",
            PREFECT_API_AUTH_STRING=f"admin:{password}",
            PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED="true",
            PREFECT_SERVER_API_DEFAULT_LIMIT="5",
            PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL="0.5",
        )
        self.url = self.env["PREFECT_API_URL"] = f"{self.root}/api"
        self.http.auth = ("admin", password)
        self.connection = {"conn_type": "http", "host": self.url, "login": "admin", "password": password}

    def open(self):
        self.programs = programs("prefect", "prefect")
        self.start(self.programs / "prefect", "server", "start", "--host=127.0.0.1", f"--port={self.port}")
        self.wait_for(f"{self.url}/health")
        token = self.http.get(f"{self.url}/csrf-token", params={"client": "tests"}).json()["token"]
        self.http.headers.update({"Prefect-Csrf-Client": "tests", "Prefect-Csrf-Token": token})

    def post(self, path, **body):
        def accepted():
            answer = self.http.post(self.url + path, json=body)
            return answer if answer.status_code != 503 else None  # its SQLite is locked. Prefect's client retries too

        answer = wait_until(accepted, path, timeout=30)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def deploy(self, name, **fields):
        flow, _, deployment = name.partition("/")
        flow_id = self.post("/flows/", name=flow)["id"]
        return self.post("/deployments/", name=deployment, flow_id=flow_id, enforce_parameter_schema=False, **fields)[
            "id"
        ]

    def ticks(self, deployment, first, last):
        """Have the server make a schedule's runs for a past time, and return their ids, oldest first."""
        times = {"start_time": first.isoformat(), "end_time": last.isoformat()}
        self.post(f"/deployments/{deployment}/schedule", **times, min_runs=1000, max_runs=1000)
        due = {"after_": first.isoformat(), "before_": last.isoformat()}
        runs = {"deployment_id": {"any_": [deployment]}, "expected_start_time": due}
        ids = []
        while page := self.post("/flow_runs/filter", flow_runs=runs, sort="EXPECTED_START_TIME_ASC", offset=len(ids)):
            ids += [run["id"] for run in page]
        return ids

    def run(self, deployment, state="COMPLETED", **parameters):
        run_id = self.post(f"/deployments/{deployment}/create_flow_run", parameters=parameters)["id"]
        return self.mark(run_id, state)

    def mark(self, run_id, state, **fields):
        """Set a run's state, as a person does in the UI."""
        self.post(f"/flow_runs/{run_id}/set_state", state={"type": state, **fields}, force=True)
        return run_id
