-- A name that has only had empty days is still free.
SELECT EXISTS (SELECT FROM {cabinets} WHERE account_id = %(name)s)
    OR EXISTS (SELECT FROM {records} WHERE account_id = %(name)s)
    OR EXISTS (SELECT FROM {changes} WHERE account_id = %(name)s)
