INSERT INTO {buildings} AS known (account_id, newbuilding_id, name)
    SELECT DISTINCT account_id, newbuilding_id, newbuilding_name FROM {staged}
    WHERE newbuilding_name <> %(unknown)s ORDER BY newbuilding_id
    ON CONFLICT (account_id, newbuilding_id) DO UPDATE SET name = excluded.name WHERE known.name <> excluded.name;

UPDATE {staged} AS fresh SET newbuilding_name = known.name FROM {buildings} AS known
    WHERE fresh.newbuilding_name = %(unknown)s
        AND (known.account_id, known.newbuilding_id) = (fresh.account_id, fresh.newbuilding_id);

DELETE FROM {records} WHERE account_id = %(account_id)s AND date = %(date)s::date;

INSERT INTO {records} ({columns}) SELECT {columns} FROM {staged};

UPDATE {ledger} SET snapshot_ts = %(snapshot_ts)s, row_count = %(rows)s WHERE account_id = %(account_id)s AND date = %(date)s::date
