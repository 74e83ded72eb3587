"""Run an installed command, imports included. The result is what it printed."""

import sys
from contextlib import redirect_stdout
from importlib.metadata import entry_points
from io import StringIO

from probe import ARGUMENTS, measure

sys.argv = ARGUMENTS["words"]
[command] = entry_points(group="console_scripts", name=sys.argv[0])


def run():
    with redirect_stdout(StringIO()) as output:
        assert not command.load()(), output.getvalue()
    return output.getvalue()


measure(run)
