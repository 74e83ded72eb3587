-- A day that had records and now has none was pruned by the user, and stays so.
SELECT date::text
FROM {ledger} AS ledger
WHERE account_id = %(account_id)s AND unfinished AND (
    row_count = 0
    OR EXISTS (SELECT FROM {records} AS record WHERE (record.account_id, record.date) = (ledger.account_id, ledger.date))
)
