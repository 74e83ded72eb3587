"""The client for Airflow's REST API, with its paging. Sources and the target are both reached through it.

It may import `models` and `errors`.
"""
