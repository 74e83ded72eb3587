-- Calls whose price changed, with their price in each snapshot, oldest first. An absent call costs 0.
SELECT account_id, date, id, arrayMap(snapshot -> by_snapshot[snapshot], snapshots) AS prices
FROM (
    SELECT account_id, date, id, sumMap(map(snapshot_ts, ifNull(billing_price, 0))) AS by_snapshot
    FROM cian_call_history GROUP BY account_id, date, id
) AS calls
JOIN (
    SELECT account_id, date, arraySort(groupArray(snapshot_ts)) AS snapshots
    FROM cian_snapshots GROUP BY account_id, date
) AS days USING (account_id, date)
WHERE length(arrayDistinct(prices)) > 1
ORDER BY account_id, date, id
