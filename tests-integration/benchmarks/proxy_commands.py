"""The `dagrun-proxy` command, with the time that it takes to load Airflow."""

import json

from benchmarks.harness import Row, benchmark, cost
from benchmarks.proxy_stage import WINDOW, shared_stage


@benchmark
def proxy_commands(scratch):
    """`sync` a history, then show its `status`. The earlier release has no command.

    Airflow's own `dags list` shows what any command pays to start, and `sync` is checked against a collection.
    """
    stage = shared_stage()
    file = str(stage.dags / "proxy_dags.py")

    def command(*words):
        return stage.run("ours", "proxy_command", words=words)

    start = command("airflow", "dags", "list")
    for jobs, each in [(1, 7), (20, 25)]:
        stage.reset(jobs, each)
        sync = command("dagrun-proxy", "sync", file, "--since", WINDOW[0])
        grid, as_json = (command("dagrun-proxy", "status", file, *flags) for flags in ([], ["--json"]))
        [collector] = json.loads(as_json["result"])["collectors"]
        counts = stage.collect("ours", 20)["result"]
        assert len(collector["partitions"]) == counts["already_exists"] == counts["observed"] == jobs * each
        for name, measured in {"sync": sync, "status": grid}.items():
            work = f"Proxy: `{name}`, {jobs * each:,} runs"
            yield Row(work, measured["seconds"], start["seconds"], "`airflow dags list`", detail=cost(measured))
