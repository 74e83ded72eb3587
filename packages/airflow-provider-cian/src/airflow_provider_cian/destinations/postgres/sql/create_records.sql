CREATE TABLE {records} ({columns_with_types});
CREATE INDEX ON {records} (account_id, date);
