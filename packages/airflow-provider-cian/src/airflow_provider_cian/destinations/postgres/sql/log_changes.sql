-- A record that moves to another building gets two rows, so that the log adds up for both buildings.
WITH difference AS (
    SELECT *, kind = 'changed' AND old_building IS DISTINCT FROM new_building AS has_moved FROM {differences}
), entry AS (
    SELECT kind, id, datetime, changed_fields, coalesce(new_building, old_building) AS building, old_price, new_price,
        NULL::integer AS moved
    FROM difference WHERE NOT has_moved
    UNION ALL
    SELECT kind, id, datetime, changed_fields, old_building, old_price, NULL, -1 FROM difference WHERE has_moved
    UNION ALL
    SELECT kind, id, datetime, changed_fields, new_building, NULL, new_price, 1 FROM difference WHERE has_moved
)
INSERT INTO {changes} (
    snapshot_ts, loaded_at, account_id, date, kind, id, datetime, changed_fields, newbuilding_id, old_price, new_price,
    moved
)
SELECT %(snapshot_ts)s, statement_timestamp(), %(account_id)s, %(date)s::date, entry.* FROM entry
