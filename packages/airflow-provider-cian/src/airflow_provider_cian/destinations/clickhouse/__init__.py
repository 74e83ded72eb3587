"""Cabinet-days in ClickHouse. With no transactions or locks to use, each day is one row, which a view unfolds.

It may import the shared rules. Start at ``tables``, then ``load``. Only ``session`` imports the driver, an extra.
"""
