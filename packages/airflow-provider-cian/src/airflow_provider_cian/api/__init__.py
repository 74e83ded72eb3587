"""What Cian sends and allows: answers, records, values, and the pace of requests.

It may import ``schema`` and ``_http``, and nothing from Airflow.
"""
