SELECT DISTINCT date::text AS day
FROM {records}
WHERE account_id = %(account_id)s AND billing_price > 0
ORDER BY day DESC
LIMIT %(days)s
