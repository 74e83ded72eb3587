"""Histories that need too much luck to be left to the generator."""

import pytest
from model.histories import DAYS, Histories


@pytest.fixture
def history(request):
    """Without a resync unless asked, since that would repair, and so hide, a fault in following the changes."""
    history = Histories()
    history.begin("v2", page_size=2, seed=0, past=[(DAYS[0], "success")], resync_days=getattr(request, "param", 0))
    yield history
    history.close()


def test_one_history_with_a_little_of_everything(history):
    def settle():
        history.time_passes(20)
        history.clean_collection_converges()
        history.promises_hold()

    history.source_runs(DAYS[1], manual=False, verdict="failed")
    history.time_passes(1)
    history.collection_starts("cron", 1)
    while history.running:
        history.collection_goes_on(0, 1)
        history.promises_hold()
    history.source_task_is_marked_or_cleared(1, index=0, state="success")
    settle()
    history.someone_releases_a_mirrored_failure("mirror", DAYS[1])
    for date in DAYS[2:]:
        history.source_runs(date, manual=True, verdict="success")
    history.clean_collection_converges()  # twice over the same successes
    settle()
    history.source_run_is_cleared(1)
    history.source_run_is_marked_by_hand(0, "failed")
    settle()
    history.collections_are_skipped_and_resume_in_an_outage(DAYS[0], "success", "target", requests=9)
    settle()


@pytest.mark.parametrize("kind", ["plain", "cron"])
@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize(("first", "then"), [("success", "failed"), ("failed", "success")])
@pytest.mark.parametrize("date", DAYS[:2], ids=["delivered", "new"])
def test_a_slow_collection_writes_nothing_that_a_later_one_has_outdated(history, kind, crashes, first, then, date):
    history.collection_is_overtaken(kind, date, first, then, minutes=20, crashes=crashes)
    history.clean_collection_converges()


@pytest.mark.parametrize("requests", range(1, 6))
def test_marks_that_cannot_be_read_are_not_taken_for_missing(history, requests):
    history.collections_are_skipped_and_resume_in_an_outage(DAYS[1], "success", "variables", requests)
    history.clean_collection_converges()


@pytest.mark.parametrize("history", [7], indirect=True)
@pytest.mark.parametrize("lookups", range(1, 9))
def test_marks_that_the_server_itself_reports_as_missing_leave_no_hole(history, lookups):
    history.world.failing_lookups = lookups
    history.collections_are_skipped_and_resume_in_an_outage(DAYS[1], "success", "variables", requests=0)
    history.clean_collection_converges()


def test_a_collection_that_outlasts_its_reading_still_delivers_everything(history):
    for date in (DAYS[1], DAYS[3]):
        history.source_runs(date, manual=False, verdict="success")
    history.time_passes(1)
    history.collection_starts("plain", 1)
    [collection] = history.running
    while history.running:
        history.collection_goes_on(0, "its next write")
        history.time_passes(3)

    assert {problem.alias for problem in collection.error.problems} == {"real_dag"}
    assert [len(runs) for runs in map(history.target.runs.get, ("plain", "task", "synthetic"))] == [3, 3, 4]


def test_a_source_too_slow_to_write_after_is_named(history):
    history.source_runs(DAYS[1], manual=False, verdict="success")
    history.time_passes(1)
    writes = history.world.writes
    history.collection_starts("plain", 1)
    [collection] = history.running
    while history.running:
        history.collection_goes_on(0, 1)
        history.time_passes(1)

    assert "too long to write safely" in str(collection.error)
    assert history.world.writes == writes
