"""The client for Airflow's REST API."""
