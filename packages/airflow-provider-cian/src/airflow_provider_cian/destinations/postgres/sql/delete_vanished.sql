DELETE FROM {records} AS record
USING {differences} AS difference
WHERE {this_day}
    AND difference.kind = 'vanished'
    AND record.ctid = difference.old_place AND record.tableoid = difference.partition
