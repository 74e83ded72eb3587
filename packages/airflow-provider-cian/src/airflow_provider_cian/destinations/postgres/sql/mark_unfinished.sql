-- Days that this run, or a later one, has loaded already are left alone.
INSERT INTO {ledger} AS ledger (account_id, date, unfinished)
SELECT %(account_id)s, day::date, true FROM unnest(%(days)s::text[]) AS day
ON CONFLICT (account_id, date) DO UPDATE SET unfinished = true
WHERE ledger.snapshot_ts IS NULL OR ledger.snapshot_ts < %(snapshot_ts)s
