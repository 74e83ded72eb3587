UPDATE {ledger}
SET snapshot_ts = %(snapshot_ts)s, row_count = %(row_count)s, phones = %(phones)s, checksum = %(checksum)s,
    answer_hash = %(answer_hash)s, erasures = %(erasures)s, revision = %(revision)s,
    unfinished = coalesce(%(unfinished)s, unfinished)
WHERE {this_day}
