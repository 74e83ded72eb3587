INSERT INTO {records} (account_id, date, {compared}, newbuilding_name)
SELECT %(account_id)s, %(date)s::date, {fresh_compared}, {building_name}
FROM {staged} AS fresh
LEFT JOIN {names} AS known USING (newbuilding_id)
