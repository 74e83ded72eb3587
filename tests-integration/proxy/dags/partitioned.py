"""Source DAGs that need the newest Airflow. They stay paused."""

from airflow.sdk import DAG, CronPartitionTimetable, task, task_group


@task
def load():
    pass


with DAG("partitioned", schedule=CronPartitionTimetable("0 0 * * *", timezone="UTC", key_format="%Y-%m-%d")):
    load()

with DAG("looping", schedule=None):

    @task_group
    def refine():
        load()

    refine.loop(max_iterations=3)
