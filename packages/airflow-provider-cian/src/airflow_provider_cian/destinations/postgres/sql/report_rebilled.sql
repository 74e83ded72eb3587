CREATE VIEW {rebilled} AS
SELECT account_id, newbuilding_id, {building_name} AS newbuilding_name, date, id, datetime,
    old_price, new_price, coalesce(new_price, 0) - coalesce(old_price, 0) AS difference, loaded_at
FROM (
    SELECT account_id, newbuilding_id, date, id, datetime, old_price, new_price, loaded_at
    FROM {changes}
    WHERE kind = 'changed' AND moved IS NULL AND old_price IS DISTINCT FROM new_price
    UNION ALL
    -- A record that also moved has its old price in one row of the log, and its new price in another.
    SELECT account_id, max(newbuilding_id) FILTER (WHERE moved > 0), date, id, datetime,
        sum(old_price), sum(new_price), loaded_at
    FROM (
        -- Ids repeat, so the two halves are paired in the order in which they were logged.
        SELECT account_id, newbuilding_id, date, id, datetime, old_price, new_price, loaded_at, moved,
            row_number() OVER (PARTITION BY account_id, date, id, datetime, loaded_at, moved ORDER BY change_id) AS nth
        FROM {changes}
        WHERE moved IS NOT NULL AND 'billing_price' = ANY (changed_fields)
    ) AS halves
    GROUP BY account_id, date, id, datetime, loaded_at, nth
) AS fresh
LEFT JOIN (SELECT DISTINCT ON (newbuilding_id) newbuilding_id, name FROM {buildings}) AS known USING (newbuilding_id);
