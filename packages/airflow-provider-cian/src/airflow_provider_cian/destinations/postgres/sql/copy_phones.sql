-- Give each stored record the phones of the staged one that equals it in all else.
WITH stored AS (
    SELECT tableoid AS partition, ctid AS place, {content} AS content,
        row_number() OVER (PARTITION BY {content}) AS copy
    FROM {records} WHERE {this_day}
), fresh AS (
    SELECT *, {content} AS content, row_number() OVER (PARTITION BY {content}) AS copy FROM {staged}
)
UPDATE {records} AS record
SET ({phones}) = ({fresh_phones})
FROM stored JOIN fresh USING (content, copy)
WHERE {this_day} AND record.ctid = stored.place AND record.tableoid = stored.partition
