-- Each user's events by time, then by row.
SELECT users."index" AS "user", items."index" AS item, events.nanoseconds
FROM events
INNER JOIN users USING (user_row)
INNER JOIN items USING (item_row)
ORDER BY users."index", events.nanoseconds, events.source_row;
