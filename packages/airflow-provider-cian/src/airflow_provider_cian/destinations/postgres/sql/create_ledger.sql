CREATE TABLE {ledger} (
    account_id text,
    date date,
    snapshot_ts timestamptz,
    row_count bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (account_id, date)
);
