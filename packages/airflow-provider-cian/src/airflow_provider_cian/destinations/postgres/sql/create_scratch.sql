CREATE TEMP TABLE {staged} ({compared_with_types}) ON COMMIT DROP;

-- A building that Cian has deleted keeps its last known name.
CREATE TEMP TABLE {names} ON COMMIT DROP AS
SELECT DISTINCT ON (newbuilding_id) newbuilding_id, name FROM {buildings};
