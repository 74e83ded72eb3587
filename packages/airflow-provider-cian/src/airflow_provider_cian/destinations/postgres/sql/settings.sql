-- What a load relies on, whatever the defaults of the server, database or role. They last for one transaction.
-- A load that waited for a day must see what it waited for.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
-- Days and rows are read and compared as text.
SET LOCAL DateStyle = 'ISO, YMD';
SET LOCAL TimeZone = 'UTC';
SET LOCAL client_encoding = 'UTF8';
SET LOCAL lock_timeout = {lock_wait_ms};
SET LOCAL statement_timeout = '1h';
SET LOCAL idle_in_transaction_session_timeout = '5min';
-- Fresh rows have no statistics, and the planner could take a large day for a single row.
SET LOCAL enable_nestloop = off;
SET LOCAL jit = off;
