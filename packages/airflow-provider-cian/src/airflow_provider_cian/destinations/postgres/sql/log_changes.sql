WITH stored AS (SELECT {compared} FROM {records} WHERE account_id = %(account_id)s AND date = %(date)s::date),
fresh AS (SELECT {compared} FROM {staged}),
gone AS (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY datetime, billing_price) AS nth
    FROM (TABLE stored EXCEPT ALL TABLE fresh) AS rest),
came AS (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY datetime, billing_price) AS nth
    FROM (TABLE fresh EXCEPT ALL TABLE stored) AS rest),
logged AS (
    INSERT INTO {changes} (snapshot_ts, kind, account_id, date, id, newbuilding_id, datetime, old_price, new_price)
    SELECT %(snapshot_ts)s,
        CASE WHEN came.nth IS NULL THEN 'vanished' WHEN gone.nth IS NULL THEN %(new_kind)s ELSE 'changed' END,
        %(account_id)s, %(date)s::date, id, coalesce(came.newbuilding_id, gone.newbuilding_id),
        coalesce(came.datetime, gone.datetime), gone.billing_price, came.billing_price
    FROM gone FULL JOIN came USING (id, nth)
    RETURNING kind)
SELECT kind, count(*) FROM logged GROUP BY kind
