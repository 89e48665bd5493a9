-- The events of the users from $begin to before $end, each user's by time, then by row.
SELECT users."index" AS "user", items."index" AS item, events.nanoseconds
FROM events
INNER JOIN users ON events.user_code = users.code
INNER JOIN items ON events.item_code = items.code
WHERE users."index" >= $begin AND users."index" < $end
ORDER BY users."index", events.nanoseconds, events.source_row;
