-- Each user's events by time, then by row.
SELECT users."index" AS "user", items."index" AS item, events.nanoseconds
FROM events
INNER JOIN users ON events.user_row = users.first_row
INNER JOIN items ON events.item_row = items.first_row
ORDER BY users."index", events.nanoseconds, events.source_row;
