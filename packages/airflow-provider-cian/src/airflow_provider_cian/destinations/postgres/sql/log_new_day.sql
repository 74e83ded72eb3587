INSERT INTO {changes} (snapshot_ts, loaded_at, account_id, date, kind, id, datetime, newbuilding_id, new_price)
SELECT %(snapshot_ts)s, statement_timestamp(), %(account_id)s, %(date)s::date, %(kind)s,
    id, datetime, newbuilding_id, billing_price
FROM {staged}
