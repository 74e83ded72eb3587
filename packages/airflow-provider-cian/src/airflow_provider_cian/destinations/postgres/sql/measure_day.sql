-- The checksum is a sum, so that the order of the rows does not matter.
SELECT count(*) AS records, count(billing_price) AS prices, coalesce(sum({row_hash}), 0) AS checksum
FROM {records}
WHERE {this_day}
