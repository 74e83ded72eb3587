"""A morning on which a few things have gone wrong."""

from ui.stage import SOURCE, day

from dagrun_proxy.models import Problem, RunState
from dagrun_proxy.status.notes import AliasNotes, Waiting

REFUSAL = "source DAG 'monthly_payroll' was not found on connection 'source', or that user may not read it."


def waiting(number, state):
    run_id = f"scheduled__{day(number):%Y-%m-%d}"
    return Waiting(day(number), state, run_id, f"{SOURCE}/{run_id}")


def set_scene(stage, days=4):
    stage.wipe()
    jobs = {"orders": "daily_orders", "ledger": "general_ledger"}
    jobs |= {name: f"dwh.{name}" for name in ["customers", "inventory", "refunds", "shipments"]}
    odd = {
        ("inventory", -2): {"synthetic": True},
        ("refunds", -1): {"state": "failed", "task": "failed", "mirrored_failure": True},
        ("ledger", -3): {"state": "failed", "task": "success", "mirrored_failure": True},
        ("customers", -1): {"state": "queued", "task": None},
    }
    for alias, job in jobs.items():
        for number in range(-days, 0):
            if (alias, number) != ("shipments", -1):
                stage.deliver(alias, job, day(number), **odd.get((alias, number), {}))
    for hour in range(-days, 0):
        stage.deliver("clicks", "dwh.clicks", day(0, hours=hour))

    stage.note("sales_relay", AliasNotes("orders", "daily_orders"))
    stage.note(
        "warehouse_relay",
        *[AliasNotes(name, f"dwh.{name}") for name in ["clicks", "customers", "inventory"]],
        AliasNotes("refunds", "dwh.refunds", waiting=[waiting(-1, RunState.FAILED)]),
        AliasNotes("shipments", "dwh.shipments", waiting=[waiting(-1, RunState.UNFINISHED)]),
    )
    finance = AliasNotes("ledger", "general_ledger"), AliasNotes("payroll", "monthly_payroll")
    stage.note("finance_relay", *finance, problems=[Problem("source", "payroll", REFUSAL)])
