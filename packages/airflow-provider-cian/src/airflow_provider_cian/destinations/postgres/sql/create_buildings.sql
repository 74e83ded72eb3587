CREATE TABLE {buildings} (
    account_id text,
    newbuilding_id bigint,
    name text NOT NULL,
    PRIMARY KEY (account_id, newbuilding_id)
);
