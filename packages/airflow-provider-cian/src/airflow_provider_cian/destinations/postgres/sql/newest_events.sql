-- The records of a cabinet's newest stored days.
SELECT date::text AS day, id, extract(epoch FROM datetime)::bigint AS unix_time
FROM {records}
WHERE account_id = %(account_id)s AND date IN (
    SELECT DISTINCT date FROM {records} WHERE account_id = %(account_id)s ORDER BY date DESC LIMIT %(days)s
)
ORDER BY date DESC
