SELECT relreplident <> 'd' OR EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
FROM pg_class
WHERE oid = %(table)s::text::regclass
