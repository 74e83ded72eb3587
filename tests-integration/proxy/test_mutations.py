"""The model can fail: each promise is broken in turn, and a history must say which."""

import re
from dataclasses import replace
from typing import NamedTuple

import pytest
from planting import Fault, run_with_fault

from quickstart import ROOT

pytestmark = pytest.mark.full

MODEL = ROOT / "packages/dagrun-proxy/tests/model"
ENGINE = "dagrun_proxy.engine"
LOST_OR_WRONG = "lost|wrongly|out of step"


class Mutation(NamedTuple):
    fault: Fault
    complaint: str


def mutation(target, spoil, complaint):
    return Mutation(Fault(target, spoil), complaint)


def returning(value):
    return lambda sound: lambda *arguments, **options: value


def deciding(**wrong):
    """Spoil the state table by reading one source or target state as another."""

    def spoil(decide):
        def broken(source, target, **options):
            return decide(wrong.get(f"source_{source}", source), wrong.get(f"target_{target}", target), **options)

        return broken

    return spoil


def never_withdrawing(decide):
    return lambda source, target, mirror, withdraw: decide(source, target, mirror=mirror, withdraw=False)


def by_the_best_index(state_of):
    return lambda states: state_of(["success"] if "success" in states and None not in states else states)


def without_doubts_about_gaps(draft):
    def broken(*arguments, **options):
        sound = draft(*arguments, **options)
        return replace(sound, doubts=[doubt for doubt in sound.doubts if doubt.first == doubt.last])

    return broken


def hiding_problems_with_outages(collect):
    def broken(*arguments):
        report = collect(*arguments)
        return replace(report, problems=[problem for problem in report.problems if "503" not in problem.reason])

    return broken


def ignoring_marks_by_hand(changed_in):
    return lambda *arguments, **options: changed_in(*arguments, **options | {"by_hand": False})


def missing_on_failure(read_variable):
    def broken(key):
        try:
            return read_variable(key)
        except ConnectionError:
            return None

    return broken


MUTATIONS = {
    "the run id is not the partition's": mutation(
        f"{ENGINE}.target.ownership:proxy_run_id",
        lambda sound: lambda alias, partition: sound(alias.upper(), partition),
        "a duplicate is possible",
    ),
    "a failure is delivered": mutation(
        f"{ENGINE}.plan.table:decide", deciding(source_failed="success"), "wrongly released"
    ),
    "a mirrored failure may start": mutation(
        f"{ENGINE}.write.new_run:_held_until", returning(None), "wrongly released"
    ),
    "one index stands for a mapped task": mutation(
        "dagrun_proxy.origins.airflow.events:state_of", by_the_best_index, "wrongly released"
    ),
    "a gap is not looked up at the source": mutation(
        f"{ENGINE}.plan.drafts:draft", without_doubts_about_gaps, "wrongly released"
    ),
    "nothing is withdrawn": mutation(f"{ENGINE}.plan.table:decide", never_withdrawing, "wrongly released|out of step"),
    "a real DAG is taken for a proxy": mutation(
        f"{ENGINE}.target.proxies:_why_unusable", returning(None), "wrong problems"
    ),
    "a release by hand is taken for ours": mutation(
        f"{ENGINE}.target.runs:RunReader._task_states", returning({}), "someone else's run"
    ),
    "marks are ignored": mutation(
        f"{ENGINE}.window:Coverage.window", lambda sound: lambda self, mark: sound(self, None), LOST_OR_WRONG
    ),
    "a mark passes a problem": mutation(f"{ENGINE}.collection:collect", hiding_problems_with_outages, LOST_OR_WRONG),
    "states set by hand go unseen": mutation(
        "dagrun_proxy.origins.airflow.runs:RunReader.changed_in", ignoring_marks_by_hand, LOST_OR_WRONG
    ),
    "paging stops after one page": mutation(
        "dagrun_proxy.hooks.paging:Listing._unread_parts", returning([]), "lost|out of step"
    ),
    "a delivered run is made again": mutation(
        f"{ENGINE}.plan.table:decide", deciding(target_green="failed"), "a further collection writes again"
    ),
    "an old reading is written": mutation(
        f"{ENGINE}.write.editor:RunEditor.is_too_late", returning(False), "lost|wrongly"
    ),
    "unreadable marks count as missing": mutation(f"{ENGINE}.variables:read_variable", missing_on_failure, "lost"),
    "nothing is resynced": mutation(f"{ENGINE}.resync:resync", returning([]), "lost"),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_broken_promise_is_caught(name):
    tests = [MODEL / "test_races.py", MODEL / "test_histories.py"]
    output = run_with_fault("proxy.test_mutations:MUTATIONS", name, *tests)
    assert re.search(f"AssertionError: ({MUTATIONS[name].complaint})", output), output[-2000:]
