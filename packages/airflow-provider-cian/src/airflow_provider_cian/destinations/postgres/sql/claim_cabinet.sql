INSERT INTO {cabinets} AS known (account_id, conn_id, token_in, token_hash)
VALUES (%(account_id)s, %(conn_id)s, %(token_in)s, %(token_hash)s)
ON CONFLICT (account_id) DO UPDATE
SET conn_id = excluded.conn_id, token_in = excluded.token_in, token_hash = excluded.token_hash
WHERE (known.conn_id, known.token_in, known.token_hash) <> (excluded.conn_id, excluded.token_in, excluded.token_hash)
