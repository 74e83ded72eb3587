SELECT account_id, newbuilding_id, {building_name}, date, contacts, targeted, spend
FROM (
    SELECT account_id, newbuilding_id, date,
        sum({contacts_gained}) AS contacts,
        count(*) FILTER (WHERE new_price > 0) - count(*) FILTER (WHERE old_price > 0) AS targeted,
        sum(coalesce(new_price, 0) - coalesce(old_price, 0)) AS spend
    FROM {changes}
    WHERE loaded_at <= moment
    GROUP BY account_id, newbuilding_id, date
) AS fresh
LEFT JOIN (SELECT DISTINCT ON (newbuilding_id) newbuilding_id, name FROM {buildings}) AS known USING (newbuilding_id)
WHERE contacts <> 0 OR spend <> 0
