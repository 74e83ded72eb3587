CREATE VIEW {spend} AS
SELECT account_id, newbuilding_id, max(newbuilding_name) AS newbuilding_name, date,
    count(*) AS contacts, count(*) FILTER (WHERE is_targeted) AS targeted, coalesce(sum(billing_price), 0) AS spend
FROM {records}
GROUP BY account_id, newbuilding_id, date;
