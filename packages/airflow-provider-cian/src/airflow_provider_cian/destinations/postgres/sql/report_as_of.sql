CREATE FUNCTION {as_of}(moment timestamptz)
RETURNS TABLE (
    account_id text, newbuilding_id bigint, newbuilding_name text, date date,
    contacts bigint, targeted bigint, spend numeric
)
LANGUAGE sql STABLE AS {as_of_query};
