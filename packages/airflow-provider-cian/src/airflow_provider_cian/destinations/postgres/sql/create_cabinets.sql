CREATE TABLE {cabinets} (
    account_id text PRIMARY KEY,
    conn_id text NOT NULL,
    token_in text NOT NULL,
    token_hash text NOT NULL
);
