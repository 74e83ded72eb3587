SELECT relnamespace::regnamespace::text || '.' || quote_ident(relname)
FROM pg_class
WHERE oid = %(table)s::text::regclass
