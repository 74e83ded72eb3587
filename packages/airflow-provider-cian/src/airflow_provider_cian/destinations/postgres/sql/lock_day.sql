-- The update changes nothing. It takes the row's lock, and returns what the last holder committed.
INSERT INTO {ledger} AS ledger (account_id, date) VALUES (%(account_id)s, %(date)s::date)
ON CONFLICT (account_id, date) DO UPDATE SET row_count = ledger.row_count
RETURNING snapshot_ts, row_count, phones, checksum, answer_hash, erasures, revision
