import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timezone
from pathlib import Path

import pytest
from airflow.exceptions import AirflowException

from airflow_provider_cian._compat import AirflowFailException, object_storage_path
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator
from quickstart.cian_sandbox import Answer

DAY = "2026-03-01"


def test_a_plain_context_is_enough(cian, tmp_path):
    task = CianBuilderReportsOperator(task_id="t", date=DAY, base_dir=str(tmp_path))
    path = tmp_path / "111/manual__2026-03-02T00_00_00_00_00" / f"{DAY}.json"
    assert task.execute({"run_id": "manual__2026-03-02T00:00:00+00:00"}) == {"date": DAY, "path": str(path)}
    assert list(path.parent.iterdir()) == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("login", "account_id", "label"), [("a/b", None, "a_b"), ("a/b", 222, "222"), (None, None, None), (" ", None, None)]
)
def test_the_cabinet_is_account_id_then_login(cian, connect, run_day, rows_of, tmp_path, login, account_id, label):
    connect(**cian.connection() | cian.connection("111") | {"login": login})
    result = run_day(account_id=account_id, add_account_id=True)
    assert result["path"] == str(tmp_path / (label or "") / "manual__1" / f"{DAY}.json")
    assert list(rows_of(result)[0].items())[1] == ("account_id", label)


@pytest.mark.parametrize("given", [date(2026, 3, 1), "01.03.2026", "1.3.2026", " 2026-03-01\n"])
def test_days_as_people_write_them(run_day, given):
    assert run_day(date=given)["date"] == DAY


@pytest.mark.parametrize(
    "given", ["../x", "", None, "2026-02-30", "01/03/2026", "20260301", datetime(2026, 3, 1, tzinfo=timezone.utc)]
)
def test_anything_else_is_refused_before_any_request(cian, run_day, given):
    with pytest.raises(AirflowException, match="date must be a day"):
        run_day(date=given)
    assert cian.count() == 0


def test_bad_options_are_named(run_day, context):
    with pytest.raises(ValueError, match="json, csv, parquet"):
        run_day(output_format="xml")
    with pytest.raises(AirflowException, match="base_dir is empty"):
        run_day(base_dir=" ")
    del context["dag_run"]
    with pytest.raises(AirflowException, match=r"dag_run\.start_date"):
        run_day(add_snapshot_ts=True)


def test_an_empty_day_creates_nothing(serve, run_day, tmp_path):
    serve()
    assert run_day() is None
    assert list(tmp_path.iterdir()) == []


def test_a_day_that_became_empty_loses_its_file(serve, run_day):
    path = Path(run_day()["path"])
    serve()
    assert run_day() is None
    assert not path.exists()


def test_a_good_file_survives_a_failed_retry(cian, serve, run_day):
    path = Path(run_day()["path"])
    good = path.read_bytes()
    serve({}, {"billingPrice": "?"})
    with pytest.raises(AirflowException, match="billingPrice"):
        run_day()
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: good}


def test_a_bad_record_and_a_failed_write_name_the_cabinet(serve, run_day, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AirflowException, match=r"^Connection 'cian_default', cabinet '111': \w+Error"):
        run_day(base_dir=str(tmp_path / "file"))
    serve({"date": "never"})
    with pytest.raises(AirflowException, match=r"^Connection 'cian_default', cabinet '111': .* cannot be read"):
        run_day()


def test_a_retry_clears_up_after_a_kill(run_day, tmp_path):
    path = Path(run_day()["path"])
    path.with_name(f".{path.name}.0badf00d.tmp").write_text("half")
    (tmp_path / f".cian-owners/111/manual__1/{DAY}.json.owner").write_text("")
    run_day()
    assert list(path.parent.iterdir()) == [path]


@pytest.fixture
def unlabelled(cian, connect):
    for conn_id, cabinet in (("first", "111"), ("second", "222")):
        connect(conn_id, host=cian.url, password=cian.tokens[cabinet])


@pytest.mark.parametrize("second_is_empty", [False, True])
def test_one_cabinet_never_touches_anothers_file(cian, unlabelled, run_day, second_is_empty):
    path = Path(run_day(cian_conn_id="first")["path"])
    content = path.read_bytes()
    if second_is_empty:
        cian.set_reports("222", DAY, [])
    with pytest.raises(AirflowException, match=r"another cabinet.*first.*Give connection 'second' a Login"):
        run_day(cian_conn_id="second")
    assert path.read_bytes() == content


def test_of_two_cabinets_at_once_one_wins(unlabelled, run_day, monkeypatch):
    # Airflow 2.11's wrapper around execute() breaks outside the main thread.
    monkeypatch.setattr(CianBuilderReportsOperator, "execute", CianBuilderReportsOperator.execute.__wrapped__)
    with ThreadPoolExecutor() as pool:
        tries = [pool.submit(run_day, cian_conn_id=conn_id) for conn_id in ("first", "second")]
    assert sorted(attempt.exception() is None for attempt in tries) == [False, True]


@pytest.mark.parametrize("ending", ["", "-rotated"])
def test_swapped_tokens_write_nothing_until_they_are_put_back(cian, connect, context, run_day, tmp_path, ending):
    def run_both():
        return [run_day(account_id=cabinet) for cabinet in ("111", "222")]

    run_both()
    context["run_id"] = "later"
    cian.tokens.update({cabinet: token + ending for cabinet, token in cian.tokens.items()})
    swapped = [{"id": "111", "token": cian.tokens["222"]}, {"id": "222", "token": cian.tokens["111"]}]
    connect(host=cian.url, extra={"accounts": swapped})
    for cabinet, other in (("111", "222"), ("222", "111")):
        with pytest.raises(AirflowFailException, match=f"'{cabinet}' belongs to .*'{other}'.*swapped"):
            run_day(account_id=cabinet)
    assert list(tmp_path.rglob("later")) == []

    connect(**cian.connection())
    assert all(run_both())
    cian.requests.clear()
    run_both()
    assert cian.count(key=DAY) == 2
    samples = [file.read_text() for file in (tmp_path / ".cian-owners/.tokens").iterdir()]
    assert len(samples) == 2
    assert "sandbox-token" not in "".join(samples)


def test_a_new_cabinet_may_not_have_its_neighbours_token(cian, connect, run_day):
    run_day(account_id="111")
    swapped = [{"id": "111", "token": cian.tokens["222"]}, {"id": "222", "token": cian.tokens["111"]}]
    connect(host=cian.url, extra={"accounts": swapped})
    with pytest.raises(AirflowFailException, match="'222' belongs to cabinet '111'"):
        run_day(account_id="222")

    connect(host=cian.url, extra={"accounts": [{"id": "north", "token": cian.tokens["111"]}]})
    assert "/north/" in run_day(account_id="north")["path"]


@pytest.mark.parametrize("second_is_empty", [False, True])
def test_a_swap_is_seen_in_a_new_connection_and_with_an_empty_cabinet(cian, connect, run_day, context, second_is_empty):
    if second_is_empty:
        cian.set_reports("222", DAY, [])
    run_day(account_id="111")
    run_day(account_id="222")
    context["run_id"] = "later"
    cian.tokens["111"] = "renewed"
    connect("moved", host=cian.url, extra={"accounts": [{"id": "222", "token": "renewed"}]})
    with pytest.raises(AirflowFailException, match="'222' belongs to cabinet '111'"):
        run_day(cian_conn_id="moved", account_id="222")


def test_a_day_that_cannot_vouch_for_a_new_token_is_named(cian, connect, run_day):
    run_day(account_id="111")
    run_day(account_id="222")
    cian.tokens["111"] = "rotated"
    connect(**cian.connection())
    cian.fail(Answer.error(400, "Too old"), key=DAY)
    with pytest.raises(AirflowException, match=rf"{DAY} could not be fetched to check it.*Too old.*delete .*\.tokens"):
        run_day(account_id="111", date="2026-03-02")


def test_one_cabinet_under_two_names_may_rotate_its_token(cian, connect, run_day):
    for token in ("first", "second"):
        cian.tokens["111"] = token
        for login in ("north", "south"):
            connect(**cian.connection("111") | {"login": login})
            assert f"/{login}/" in run_day()["path"]


def test_an_owner_outlives_its_token(cian, connect, run_day):
    first = run_day()
    cian.tokens["111"] = "rotated-token"
    connect(**cian.connection("111"))
    assert run_day() == first


@pytest.mark.parametrize(
    "spell", [Path, "{}/".format, "file://{}".format, lambda p: object_storage_path(f"file://{p}")]
)
def test_spellings_of_a_local_folder(run_day, tmp_path, spell):
    assert run_day(base_dir=spell(tmp_path))["path"] == f"{tmp_path}/111/manual__1/{DAY}.json"


def test_templated_fields():
    names = ("cian_conn_id", "date", "base_dir", "account_id")
    task = CianBuilderReportsOperator(task_id="t", **dict.fromkeys(names, "{{ value }}"))
    task.render_template_fields({"value": "rendered"})
    assert [getattr(task, name) for name in names] == ["rendered"] * 4


def test_a_day_that_became_empty_loses_the_draft_of_a_killed_try(serve, run_day, tmp_path):
    folder = Path(run_day()["path"]).parent
    (folder / "2026-03-01.json").rename(folder / ".2026-03-01.json.0a1b2c3d.tmp")
    serve()
    run_day()
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("base_dir", [Path("s3://aws@bucket/cian"), "gs:/bucket", "s3:\\\\bucket"])
def test_a_mangled_url_is_not_taken_for_a_local_folder(cian, run_day, tmp_path, monkeypatch, base_dir):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AirflowException, match="base_dir looks like a URL"):
        run_day(base_dir=base_dir)
    assert (cian.count(), list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize("option", ["add_account_id", "add_snapshot_ts"])
def test_flags_given_as_text(run_day, rows_of, option):
    assert [len(rows_of(run_day(**{option: flag}))[0]) for flag in ("False", "0", None, " true", 1)] == [18] * 3 + [
        19
    ] * 2
    with pytest.raises(AirflowException, match=f"{option} must be True or False"):
        run_day(**{option: "maybe"})


@pytest.mark.parametrize("difference", [{"add_account_id": True}, {"phones": "drop"}])
def test_another_dag_may_replace_a_file_only_with_the_same_columns(run_day, monkeypatch, difference):
    def run_in(dag_id, **options):
        monkeypatch.setattr(CianBuilderReportsOperator, "dag_id", dag_id)
        return Path(run_day(**options)["path"])

    run_in("first", **difference)
    path = run_in("first")
    content = path.read_bytes()
    with pytest.raises(AirflowException, match=r"other columns.*DAG 'first'.*base_dir of its own"):
        run_in("second", **difference)
    run_in("second")
    with pytest.raises(AirflowException, match="DAG 'second'"):
        run_in("first", **difference)
    assert path.read_bytes() == content


def test_a_future_day_is_not_fetched(cian, run_day):
    assert run_day(date="2999-01-01") is None
    assert cian.count() == 0
