WITH erased AS (
    UPDATE {records} SET ({phones}) = ({phones_unless_erased})
    WHERE {this_day} AND ARRAY[{phones}] && %(spellings)s::text[]
    RETURNING 1
)
SELECT count(*) FROM erased
