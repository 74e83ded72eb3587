-- A building that Cian had deleted before its first load is named only in the records.
SELECT coalesce(
    (SELECT name FROM {buildings} WHERE newbuilding_id = %(id)s LIMIT 1),
    (SELECT newbuilding_name FROM {records} WHERE newbuilding_id = %(id)s LIMIT 1)
)
