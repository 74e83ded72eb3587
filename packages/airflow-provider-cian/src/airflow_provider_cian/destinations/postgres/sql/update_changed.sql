UPDATE {records} AS record
SET ({compared}, newbuilding_name) = ({fresh_compared}, {building_name})
FROM {differences} AS difference
JOIN {staged} AS fresh ON fresh.ctid = difference.new_place
LEFT JOIN {names} AS known USING (newbuilding_id)
WHERE {this_day} AND record.ctid = difference.old_place AND record.tableoid = difference.partition
