SELECT account_id, conn_id, token_in FROM {cabinets}, LATERAL (
    SELECT token_hash = %(token_hash)s OR (conn_id, token_in) = (%(conn_id)s, %(token_in)s)
        AND (token_in = 'Password' OR account_id = %(account_id)s) AS same_cabinet) AS known
WHERE same_cabinet <> (account_id = %(account_id)s)
