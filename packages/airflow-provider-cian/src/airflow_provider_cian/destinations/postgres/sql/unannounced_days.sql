SELECT account_id, date::text, revision
FROM {ledger}
WHERE account_id = ANY (%(cabinets)s::text[]) AND revision > coalesce((announced ->> %(asset)s::text)::bigint, 0)
