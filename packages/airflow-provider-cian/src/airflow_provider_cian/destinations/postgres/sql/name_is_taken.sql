-- Empty days in the ledger do not hold a name.
SELECT EXISTS (SELECT FROM {cabinets} WHERE account_id = %(name)s)
    OR EXISTS (SELECT FROM {records} WHERE account_id = %(name)s)
    OR EXISTS (SELECT FROM {changes} WHERE account_id = %(name)s)
