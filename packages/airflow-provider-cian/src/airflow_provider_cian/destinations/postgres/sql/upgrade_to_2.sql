-- From format 1 to format 2. It is safe to run twice.
ALTER TABLE {ledger}
    ADD COLUMN IF NOT EXISTS unfinished boolean NOT NULL DEFAULT false,
    ADD COLUMN IF NOT EXISTS phones text NOT NULL DEFAULT 'keep',
    ADD COLUMN IF NOT EXISTS checksum numeric,
    ADD COLUMN IF NOT EXISTS answer_hash text,
    ADD COLUMN IF NOT EXISTS erasures integer NOT NULL DEFAULT 0,
    ADD COLUMN IF NOT EXISTS revision bigint NOT NULL DEFAULT 0,
    ADD COLUMN IF NOT EXISTS announced jsonb NOT NULL DEFAULT '{{}}';

ALTER TABLE {changes}
    ADD COLUMN IF NOT EXISTS loaded_at timestamptz,
    ADD COLUMN IF NOT EXISTS changed_fields text[],
    ADD COLUMN IF NOT EXISTS moved smallint;
UPDATE {changes} SET loaded_at = snapshot_ts WHERE loaded_at IS NULL;
ALTER TABLE {changes} ALTER loaded_at SET NOT NULL;

-- A day that was stored before it ended in Moscow is not complete.
UPDATE {ledger} SET unfinished = true
WHERE snapshot_ts < (date + 1)::timestamp AT TIME ZONE 'Europe/Moscow';

-- Format 1 left a record that moved, and its spend, under its old building. Log those moves now.
WITH amounts AS (
    SELECT account_id, date, id, newbuilding_id, datetime, NULL::timestamptz AS snapshot_ts, billing_price AS amount,
        1 AS contacts
    FROM {records}
    UNION ALL
    SELECT account_id, date, id, newbuilding_id, datetime, snapshot_ts, coalesce(old_price, 0) - coalesce(new_price, 0),
        -{contacts_gained}
    FROM {changes}
), by_building AS (
    SELECT account_id, date, id, newbuilding_id, max(datetime) AS datetime,
        sum(amount) AS unlogged,
        sum(sum(amount)) OVER one_id AS unlogged_in_all_buildings,
        sum(contacts) AS moved,
        sum(sum(contacts)) OVER one_id AS moved_in_all_buildings,
        max(max(snapshot_ts)) OVER one_id AS last_logged
    FROM amounts
    GROUP BY account_id, date, id, newbuilding_id
    WINDOW one_id AS (PARTITION BY account_id, date, id)
)
INSERT INTO {changes} (
    snapshot_ts, loaded_at, kind, account_id, date, id, newbuilding_id, datetime, old_price, new_price, changed_fields,
    moved
)
SELECT last_logged, last_logged, 'changed', account_id, date, id, newbuilding_id, datetime,
    CASE WHEN unlogged < 0 THEN -unlogged END, CASE WHEN unlogged > 0 THEN unlogged END, ARRAY['newbuilding_id'],
    moved
FROM by_building
WHERE (unlogged <> 0 OR moved <> 0)
    AND coalesce(unlogged_in_all_buildings, 0) = 0 AND moved_in_all_buildings = 0 AND last_logged IS NOT NULL
    -- A record that the log never saw change was moved by hand, and not by Cian.
    AND (account_id, date, id) IN (SELECT account_id, date, id FROM {changes} WHERE kind = 'changed');

-- One name for each building: the one known to the cabinet that was loaded last.
UPDATE {buildings} AS building SET name = newest.name
FROM (
    SELECT DISTINCT ON (newbuilding_id) newbuilding_id, name
    FROM {buildings}
    JOIN (SELECT account_id, max(snapshot_ts) AS loaded FROM {ledger} GROUP BY account_id) AS loads USING (account_id)
    ORDER BY newbuilding_id, loaded DESC NULLS LAST
) AS newest
WHERE building.newbuilding_id = newest.newbuilding_id AND building.name <> newest.name;

UPDATE {records} AS record SET newbuilding_name = building.name
FROM {buildings} AS building
WHERE record.newbuilding_id = building.newbuilding_id AND record.newbuilding_name IS DISTINCT FROM building.name;

COMMENT ON TABLE {ledger} IS 'airflow-provider-cian format 2';
