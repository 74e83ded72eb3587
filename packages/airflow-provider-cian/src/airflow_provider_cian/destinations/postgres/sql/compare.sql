-- Ids repeat, so equal records cancel one for one, and what is left is paired up within each id:
-- first the records that have the same time, and then the others.
-- A row has no key of ours, so its place stands for it. The day's rows are locked, and cannot move.
CREATE TEMP TABLE {differences} ON COMMIT DROP AS
WITH stored AS (
    SELECT *, row_number() OVER (PARTITION BY content) AS copy
    FROM (
        SELECT tableoid AS partition, ctid AS place, {content} COLLATE "C" AS content, {compared}
        FROM {records} WHERE {this_day}
    ) AS records
), fresh AS (
    SELECT *, row_number() OVER (PARTITION BY content) AS copy
    FROM (SELECT ctid AS place, {content} COLLATE "C" AS content, {compared} FROM {staged}) AS records
), unmatched AS (
    SELECT stored.partition, stored.place AS old_place, fresh.place AS new_place, {either_compared}
    FROM stored FULL JOIN fresh USING (content, copy)
    WHERE stored.place IS NULL OR fresh.place IS NULL
), numbered AS (
    SELECT *, row_number() OVER (PARTITION BY id, datetime, old_place IS NULL ORDER BY billing_price) AS nth_at_time
    FROM unmatched
), leftover AS (
    SELECT *, count(*) OVER (PARTITION BY id, datetime, nth_at_time) = 1 AS is_alone_at_time FROM numbered
), gone AS (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY is_alone_at_time, datetime, billing_price) AS nth
    FROM leftover WHERE new_place IS NULL
), came AS (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY is_alone_at_time, datetime, billing_price) AS nth
    FROM leftover WHERE old_place IS NULL
)
SELECT
    CASE WHEN came.nth IS NULL THEN 'vanished' WHEN gone.nth IS NULL THEN 'added' ELSE 'changed' END AS kind,
    id,
    gone.partition,
    gone.old_place,
    came.new_place,
    coalesce(came.datetime, gone.datetime) AS datetime,
    gone.newbuilding_id AS old_building,
    came.newbuilding_id AS new_building,
    gone.billing_price AS old_price,
    came.billing_price AS new_price,
    CASE WHEN gone.nth = came.nth THEN array_remove(ARRAY[{changed_fields}], NULL) END AS changed_fields
FROM gone FULL JOIN came USING (id, nth)
