"""The permissions that each kind of request needs, in FAB's words, and the advice to give when one is refused."""

from collections.abc import Sequence

from dagrun_proxy._http import HttpError
from dagrun_proxy.hooks.auth import LOGIN_PATH

READ_DAGS = ("can read on DAGs",)
READ_RUNS = (*READ_DAGS, "can read on DAG Runs")
READ_TASKS = (*READ_RUNS, "can read on Task Instances")

_EDIT_DAGS = "can edit on DAGs"
CREATE_RUNS = (_EDIT_DAGS, "can create on DAG Runs")
DELETE_RUNS = (_EDIT_DAGS, "can delete on DAG Runs")
EDIT_RUNS = (_EDIT_DAGS, "can edit on DAG Runs")
EDIT_TASKS = (*EDIT_RUNS, "can edit on Task Instances")


def advice_on(error: HttpError, needs: Sequence[str], api_version: str) -> str:
    """Return the sentences to add to a refusal's message. Empty if it is not about access."""
    check_login = ". Check the connection's Login and Password, or its Authorization header"
    if api_version == "v1":
        check_login += ", and that the source has basic auth switched on"

    is_bad_login = error.status == 401 or error.path.endswith(LOGIN_PATH) or "JWT" in error.reason
    if is_bad_login:
        return check_login
    if error.status != 403:
        return ""

    advice = ""
    if needs:
        advice = f". For this, its user needs {', '.join(map(repr, needs))}"
    if api_version == "v1":
        advice += check_login  # Airflow 2.11 answers a wrong password with 403 too.
    return advice
