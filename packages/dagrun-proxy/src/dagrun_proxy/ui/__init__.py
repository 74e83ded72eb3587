"""The page in Airflow's UI. It reads the API server's own database, and never a source.

It may import `status`, `engine` and `models`. Every Airflow process loads `plugin`, so that imports none of them.
"""
