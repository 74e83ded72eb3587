SELECT date
FROM {ledger}
WHERE {this_day}
    AND snapshot_ts >= %(snapshot_ts)s
    AND row_count = (SELECT count(*) FROM {records} WHERE {this_day})
