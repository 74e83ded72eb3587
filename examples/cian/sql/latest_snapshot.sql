SELECT *
FROM cian_call_history
WHERE (account_id, date, snapshot_ts) IN (
    SELECT account_id, date, max(snapshot_ts) FROM cian_snapshots GROUP BY account_id, date
)
