-- Give buildings their new names: for this cabinet, for the others, and in every stored record.
WITH renamed AS (
    SELECT * FROM unnest(%(ids)s::bigint[], %(names)s::text[]) AS renamed (newbuilding_id, name)
), for_this_cabinet AS (
    INSERT INTO {buildings} (account_id, newbuilding_id, name)
    SELECT %(account_id)s, newbuilding_id, name FROM renamed
    ON CONFLICT (account_id, newbuilding_id) DO UPDATE SET name = excluded.name
), for_other_cabinets AS (
    UPDATE {buildings} AS building SET name = renamed.name
    FROM renamed
    WHERE building.newbuilding_id = renamed.newbuilding_id AND building.account_id <> %(account_id)s
)
UPDATE {records} AS record SET newbuilding_name = renamed.name
FROM renamed
WHERE record.newbuilding_id = renamed.newbuilding_id AND record.newbuilding_name IS DISTINCT FROM renamed.name
