import io
from datetime import UTC, datetime, timedelta

import pytest
from rich.console import Console

from dagrun_proxy.cli import main
from dagrun_proxy.cli.grid import draw
from dagrun_proxy.status.cells import Cell

START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status", "missing.py"], "missing.py is not a file"),
        (["sync", __file__, "--since", "01/02/2026"], "'01/02/2026' is not an ISO 8601 date"),
        (["sync", __file__, "--since", "0001-01-01"], "is not an ISO 8601 date"),
        (["sync", __file__, "--since", "1d", "--until", "2d"], "--until must be later"),
    ],
)
def test_a_wrong_command_line_is_named(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pass", "defines no DAGRunProxyOperator"),
        ("build_relay_dags('r', conn_id='s', target_conn_id='t', subscriptions=[])", "must not be empty"),
        ("build_relay_dags('r', conn_id='s', target_conn_id='t', subscriptions=['a'])", "has the alias 'b'"),
    ],
)
def test_a_file_without_the_collector_is_named(body, message, tmp_path, capsys):
    (file := tmp_path / "relay.py").write_text(f"from dagrun_proxy.dags import build_relay_dags\n{body}")
    assert main(["status", str(file), "--alias", "b"]) == 2
    assert message in capsys.readouterr().err


def test_an_hourly_alias_does_not_crowd_a_daily_one_out_of_the_grid():
    hourly = [Cell("hourly", START + timedelta(hours=n), "released", "", None) for n in range(72)]
    daily = [Cell("daily", START + timedelta(days=n), "failed", "run [bold] failed", None) for n in range(3)]
    output = io.StringIO()

    draw(Console(file=output, width=80, color_system=None), ["hourly", "daily"], hourly + daily)

    lines = [" ".join(line.split()) for line in output.getvalue().splitlines()]
    assert {"daily ✗ ✗ ✗", "hourly" + " ✓" * 9, "✗ daily Mar 01 00:00 run [bold] failed"} <= set(lines)
