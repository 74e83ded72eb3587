"""Cian's API to files, beside the earlier release."""

import time

from benchmarks.cian_stage import ONE_DAY, RANGE, paths_of, python_of, records_in, run
from benchmarks.harness import Row, against_earlier, benchmark, best, cost
from quickstart.cian_sandbox import CianSandbox

DAYS = [f"2026-03-{day:02}" for day in range(1, 31)]


def day_tasks(side, scratch, days, **options):
    layout = {"add_account_id": True} if side == "ours" else {}
    return [{"date": day, "account_id": "111", "base_dir": str(scratch / side), **layout, **options} for day in days]


@benchmark
def cian_month(scratch):
    """30 days of 15 buildings, 80 ms away, at 10 requests a second."""
    with CianSandbox(cabinets=["111", "222", "333", "444", "555"], latency=0.08) as sandbox:

        def month_of(account_ids):
            task = {"date_from": DAYS[0], "date_to": DAYS[-1], "account_ids": account_ids, "add_account_id": True}
            return run(python_of("ours"), sandbox, scratch, RANGE, [task | {"base_dir": str(scratch / "range")}])

        earlier = run(python_of("earlier"), sandbox, scratch, ONE_DAY, day_tasks("earlier", scratch, DAYS))
        time.sleep(1)  # or its last requests would count against our rate
        one, five = month_of(["111"]), month_of("all")
        by_day = run(python_of("ours"), sandbox, scratch, ONE_DAY, day_tasks("ours", scratch, DAYS))
        served = [
            (cabinet, str(each["id"]))
            for cabinet in sandbox.tokens
            for day in DAYS
            for each in sandbox.reports(cabinet, day)
        ]
    assert records_in(paths_of(one)) == records_in(paths_of(by_day)) == records_in(paths_of(earlier))
    assert sorted((record["account_id"], str(record["id"])) for record in records_in(paths_of(five))) == sorted(served)
    assert one["throttled"] == five["throttled"] == by_day["throttled"] == 0

    yield against_earlier("Cian: 30 days, range operator", one, earlier, target=15)
    limit = len(one["requests"]) / sandbox.rate_limit
    yield Row("Cian: 30 days, range operator", one["seconds"], limit, "the rate limit", detail="no 429")
    yield against_earlier("Cian: 30 days, single-day operator", by_day, earlier, target=12)
    yield Row(
        "Cian: five cabinets in one task", five["seconds"], one["seconds"], "one cabinet", target=0.8, detail=cost(five)
    )


@benchmark
def cian_day(scratch):
    """One day of one building, with no latency, so that the work is all decoding and writing."""
    for count in (200, 100_000):
        with CianSandbox(records_per_day=count, buildings=1, seed=count, rate_limit=None) as sandbox:
            for output_format in ("json", "csv"):

                def measure(side, output_format=output_format):
                    tasks = day_tasks(side, scratch, DAYS[:1], output_format=output_format)
                    return best(lambda: run(python_of(side), sandbox, scratch, ONE_DAY, tasks), by="cpu")

                ours, earlier = measure("ours"), measure("earlier")
                records = records_in(paths_of(ours))
                assert len(records) == count
                assert records == records_in(paths_of(earlier))
                work = f"Cian: {count:,} records to {output_format.upper()}"
                if count < 100_000:
                    yield against_earlier(work, ours, earlier)
                else:
                    yield Row(f"{work}, CPU", ours["cpu"], earlier["cpu"], target=5)
                    yield Row(f"{work}, memory", ours["megabytes"], earlier["megabytes"], unit="MB", target=2)
