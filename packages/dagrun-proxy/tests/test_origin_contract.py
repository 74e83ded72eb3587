import importlib
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

import pytest
from model.shorthand import collector

from dagrun_proxy.hooks import paging
from dagrun_proxy.models import ExternalRunEvent, FetchRunsRequest, FetchRunsResult, ObservationWindow, Subscription
from dagrun_proxy.operators.proxy import DAGRunProxyOperator
from dagrun_proxy.origins.base import OriginContractError
from dagrun_proxy.origins.checks import read_pages
from dagrun_proxy.origins.registry import origin_class
from dagrun_proxy.testing import check_origin

START = datetime(2026, 3, 1, tzinfo=UTC)
WINDOW = ObservationWindow(START, START + timedelta(days=1))
RUNS = [ExternalRunEvent("x", "a", "a", f"r{n}", START, START + timedelta(hours=n // 2)) for n in range(6)]
REQUEST = FetchRunsRequest((Subscription("a", "a"),), WINDOW, 10)


class ListOrigin:
    def __init__(self, conn_id=None):
        pass

    def fetch_runs(self, request):
        runs = [run for run in RUNS if run.observed_at in request.window]
        start = int(request.page_token or 0)
        end = start + request.page_size
        return FetchRunsResult(tuple(runs[start:end]), str(end) if end < len(runs) else None)


class SkipsTies(ListOrigin):
    def fetch_runs(self, request):
        runs = super().fetch_runs(replace(request, page_token=None, page_size=99)).runs
        page = [run for run in runs if str(run.observed_at) > (request.page_token or "")][: request.page_size]
        return FetchRunsResult(tuple(page), str(page[-1].observed_at) if page else None)


class ExcludesTheStart(ListOrigin):
    def fetch_runs(self, request):
        later = replace(request.window, start=request.window.start + timedelta(seconds=1))
        return super().fetch_runs(replace(request, window=later))


class ForgetsPartitions(ListOrigin):
    def fetch_changes(self, request):
        return RUNS

    def fetch_partitions(self, ranges, page_size):
        return []


def answering(answer):
    numbers = count()
    return SimpleNamespace(fetch_runs=lambda request: answer(next(numbers)))


def returning(**change):
    return answering(lambda _: FetchRunsResult((replace(RUNS[0], **change),)))


@pytest.mark.parametrize(
    ("origin", "message"),
    [
        (returning(logical_date=START.replace(tzinfo=None)), "logical_date of run 'r0' must be a datetime with a"),
        (returning(observed_at=None), "observed_at of run 'r0'"),
        (returning(data_interval_end="2026-03-01"), "data_interval_end of run 'r0'"),
        (returning(origin_job_id="b"), "the job 'b' was not requested"),
        (returning(subscription_alias="b"), "not requested for the alias 'b'"),
        (returning(observed_at=WINDOW.end), "not a success completed in the window"),
        (returning(state="failed"), "not a success"),
        (answering(lambda _: RUNS), "must return a FetchRunsResult"),
        (answering(lambda n: FetchRunsResult((), str(n % 2))), "repeated a page token"),
        (answering(lambda n: FetchRunsResult((RUNS[0],), str(n))), "pages do not end"),
    ],
)
def test_a_breach_of_the_contract_is_named(origin, message):
    with pytest.raises(OriginContractError, match=message):
        list(read_pages(origin, REQUEST))


def test_an_origin_with_endless_runs_is_refused(monkeypatch):
    monkeypatch.setattr(paging, "MAX_ROWS", 100)
    origin = answering(lambda n: FetchRunsResult((replace(RUNS[0], source_run_id=str(n)),), str(n)))
    with pytest.raises(paging.ListingError, match="may read 100 runs"):
        list(read_pages(origin, REQUEST))


def test_the_checks_pass_a_sound_origin():
    assert check_origin(ListOrigin(), ["a"], WINDOW) == RUNS


@pytest.mark.parametrize(
    ("origin", "message"),
    [
        (SkipsTies(), "with page_size=1, run 'r1' of 'a' is missing"),
        (ExcludesTheStart(), "with the window cut at .* is missing"),
        (ForgetsPartitions(), "fetch_partitions lacks run 'r0'"),
        (answering(lambda _: FetchRunsResult(())), "need two or more"),
    ],
)
def test_the_checks_catch_a_faulty_origin(origin, message):
    with pytest.raises(OriginContractError, match=message):
        check_origin(origin, ["a"], WINDOW)


def test_a_plugin_is_found_by_its_entry_point_and_cannot_mirror_without_the_capability(tmp_path, monkeypatch):
    (package := tmp_path / "plugin-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[dagrun_proxy.origins]\nlisted = plugin:Origin\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "plugin", SimpleNamespace(Origin=ListOrigin))
    settings = {"task_id": "collect", "conn_id": "s", "target_conn_id": "t", "origin": "listed"}

    assert DAGRunProxyOperator(subscriptions=["a"], **settings).settings.origin == "listed"
    with pytest.raises(ValueError, match="'listed' reports only successes"):
        DAGRunProxyOperator(subscriptions=[{"origin_job_id": "a", "mirror_failures": True}], **settings)


@pytest.mark.parametrize("origin", ["private:Origin", "private.Origin", "the class"])
def test_a_private_origin_needs_no_packaging(tmp_path, monkeypatch, origin):
    (tmp_path / "private.py").write_text("class Origin:\n    def fetch_runs(self, request): ...")
    monkeypatch.syspath_prepend(tmp_path)
    private = importlib.import_module("private").Origin

    settings = collector(origin=private if origin == "the class" else origin).settings

    assert (origin_class(settings.origin), settings.origin_name) == (private, "Origin")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"origin": "no_such_module:Origin"}, "cannot be imported: No module named 'no_such_module'"),
        ({"origin": "json.Origin"}, "cannot be imported"),
        ({"origin": dict}, "must be a class with a fetch_runs method"),
        (
            {"origin": type("Plain", (), {"fetch_runs": lambda self, request: None}), "watch": True},
            "'Plain' cannot be watched",
        ),
    ],
)
def test_an_origin_that_cannot_serve_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        collector(**settings)
