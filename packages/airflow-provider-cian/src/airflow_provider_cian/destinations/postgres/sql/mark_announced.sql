-- A day that another load has changed meanwhile has a later revision, and so stays unannounced.
UPDATE {ledger} AS ledger
SET announced = announced || jsonb_build_object(%(asset)s::text, seen.revision)
FROM unnest(%(cabinets)s::text[], %(days)s::text[], %(revisions)s::bigint[]) AS seen (account_id, day, revision)
WHERE (ledger.account_id, ledger.date, ledger.revision) = (seen.account_id, seen.day::date, seen.revision)
