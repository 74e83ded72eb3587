"""Jobs for a real Dagster. A run with the tag `fail` fails at the step so named, unless it is a re-execution."""

import dagster as dg

DAYS = dg.DailyPartitionsDefinition("2026-03-01")
HOURS = dg.HourlyPartitionsDefinition("2026-10-25-00:00", end_date="2026-10-26-00:00", timezone="Europe/Berlin")
DAYS_AND_REGIONS = dg.MultiPartitionsDefinition(
    {"day": DAYS, "region": dg.StaticPartitionsDefinition(["us", "eu", "asia"])}
)
IN_ONE_RUN = dg.BackfillPolicy.single_run()


def work(context):
    if context.run.tags.get("fail") == context.op.name and not context.run.parent_run_id:
        raise RuntimeError("told to fail")


@dg.asset(partitions_def=DAYS, backfill_policy=IN_ONE_RUN, deps=["shop"])
def extracted(context) -> None:
    work(context)


@dg.asset(partitions_def=DAYS, backfill_policy=IN_ONE_RUN, deps=[extracted])
def loaded(context) -> None:
    work(context)


@dg.asset_check(asset=loaded)
def has_rows():
    return dg.AssetCheckResult(passed=True)


@dg.asset(partitions_def=DAYS_AND_REGIONS, backfill_policy=IN_ONE_RUN)
def regional(context) -> None:
    work(context)


@dg.asset(partitions_def=HOURS, backfill_policy=IN_ONE_RUN)
def clicks(context) -> None:
    work(context)


@dg.op(out=dg.DynamicOut())
def find():
    yield dg.DynamicOutput(1, "a")


@dg.op
def delete(item):
    return item


@dg.op
def count(items):
    return len(items)


@dg.op
def report(context, deleted):
    work(context)


@dg.graph
def sweep():
    return count(find().map(delete).collect())


@dg.job
def cleanup():
    report(sweep())


@dg.job
def heartbeat():
    count(find().collect())


orders = dg.define_asset_job("orders", [extracted, loaded])
defs = dg.Definitions(
    assets=[dg.AssetSpec("shop"), extracted, loaded, regional, clicks],
    asset_checks=[has_rows],
    jobs=[
        orders,
        cleanup,
        heartbeat,
        dg.define_asset_job("sales", [regional]),
        dg.define_asset_job("hourly", [clicks]),
    ],
    schedules=[
        dg.build_schedule_from_partitioned_job(orders),
        dg.ScheduleDefinition(
            job=heartbeat, cron_schedule="* * * * *", default_status=dg.DefaultScheduleStatus.RUNNING
        ),
    ],
    executor=dg.in_process_executor,
)
