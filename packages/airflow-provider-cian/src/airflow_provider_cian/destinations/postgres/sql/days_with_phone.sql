-- Stored values that are this hash, or that end in these ten digits however they are spelt.
SELECT DISTINCT account_id, date::text, phone
FROM {records}, unnest(ARRAY[{phones}]) AS phone
WHERE phone = %(hashed)s OR right(regexp_replace(phone, '[^0-9]', '', 'g'), 10) = %(last_digits)s
