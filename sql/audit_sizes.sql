-- How many rows of a table of users or items have each number of events.
SELECT events, count(*) AS times FROM query_table($table) GROUP BY events ORDER BY events;
