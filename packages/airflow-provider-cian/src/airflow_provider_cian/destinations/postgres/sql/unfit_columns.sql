-- The columns that the table lacks, or has with another type or with a length or precision.
SELECT name || ' ' || type
FROM unnest(%(names)s::text[], %(types)s::text[]) AS ours (name, type)
WHERE (name, type::regtype::oid, -1) NOT IN (
    SELECT attname::text, atttypid, atttypmod FROM pg_attribute WHERE attrelid = %(table)s::text::regclass
)
