"""Cabinet-days in PostgreSQL: the tables and their reports, the comparison of a day with what is stored, and the load.

It may import the shared rules and the CSV writer. Start at ``load``; long statements are in ``sql/``.
"""
