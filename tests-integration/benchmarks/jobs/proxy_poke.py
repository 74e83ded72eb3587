"""One poke by each of many remote sensors. The result is the source DAG of each one that is released."""

from datetime import datetime

from airflow.providers.http.sensors.remote_external_task import RemoteExternalTaskSensor
from probe import ARGUMENTS, measure

context = {"logical_date": datetime.fromisoformat(ARGUMENTS["date"])}
sensors = [
    RemoteExternalTaskSensor(task_id="wait", http_conn_id="source", external_dag_id=job) for job in ARGUMENTS["jobs"]
]
measure(lambda: [sensor.external_dag_id for sensor in sensors if sensor.poke(context)])
