SELECT
    count(*) FILTER (WHERE kind = 'vanished') AS records,
    count(old_price) FILTER (WHERE kind = 'changed') AS prices,
    coalesce(sum(old_price), 0) AS spend
FROM {differences}
WHERE new_price IS NULL
