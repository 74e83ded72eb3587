CREATE VIEW {repeats} AS
WITH billed AS (
    SELECT account_id, newbuilding_id, newbuilding_name, date, id, datetime, billing_price,
        -- A hash, or the number in one spelling. A masked number has too few digits, and stands for nobody.
        CASE
            WHEN length(searcher_phone) = 64 AND searcher_phone !~ '[^0-9a-f]' THEN searcher_phone
            WHEN length(digits) < 10 OR searcher_phone ~ '[[:alpha:]*]' THEN NULL
            WHEN searcher_phone ~ '[+]' THEN digits
            WHEN length(digits) = 10 OR (length(digits) = 11 AND left(digits, 1) = '8') THEN '7' || right(digits, 10)
            ELSE digits
        END AS caller
    FROM {records}, regexp_replace(searcher_phone, '[^0-9]', '', 'g') AS digits
    WHERE billing_price > 0 AND newbuilding_id IS NOT NULL
), with_previous AS (
    SELECT account_id, newbuilding_id, newbuilding_name, date, id, datetime, billing_price,
        lag(account_id) OVER same_caller AS previous_account_id,
        lag(id) OVER same_caller AS previous_id,
        lag(datetime) OVER same_caller AS previous_datetime,
        lag(billing_price) OVER same_caller AS previous_price
    FROM billed
    WHERE caller IS NOT NULL
    WINDOW same_caller AS (PARTITION BY newbuilding_id, caller ORDER BY datetime, id)
)
SELECT * FROM with_previous WHERE datetime - previous_datetime <= interval '30 days';
