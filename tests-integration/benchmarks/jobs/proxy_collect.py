"""One collection by `execute()`, with whichever release is installed."""

from datetime import datetime

from probe import ARGUMENTS, measure

from dagrun_proxy.operators.proxy import DAGRunProxyOperator

operator = DAGRunProxyOperator(task_id="collect", target_conn_id="target", **ARGUMENTS["settings"])
start, end = map(datetime.fromisoformat, ARGUMENTS["window"])
measure(lambda: operator.execute({"data_interval_start": start, "data_interval_end": end}))
