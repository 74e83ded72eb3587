-- Ids whose prices differ from what the log adds up to. Ids whose log has been pruned cannot be judged.
SELECT id
FROM (
    SELECT id, 1 AS records, billing_price AS spend FROM {records} WHERE {this_day}
    UNION ALL
    SELECT id, CASE kind WHEN 'vanished' THEN 1 WHEN 'changed' THEN 0 ELSE -1 END,
        coalesce(old_price, 0) - coalesce(new_price, 0)
    FROM {changes} WHERE {this_day}
) AS stored_less_logged
GROUP BY id
HAVING sum(records) = 0 AND sum(spend) <> 0
LIMIT 1
