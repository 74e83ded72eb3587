CREATE TABLE {changes} (
    change_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    snapshot_ts timestamptz NOT NULL,
    kind text NOT NULL,
    account_id text NOT NULL,
    date date NOT NULL,
    id text NOT NULL,
    newbuilding_id bigint,
    datetime timestamptz,
    old_price numeric,
    new_price numeric
);
CREATE INDEX ON {changes} (snapshot_ts);
