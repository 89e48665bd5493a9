-- The events of the users from $begin to before $end, each user's by the columns in $order.
SELECT
    users."index" AS "user",
    items."index" AS item,
    events.* EXCLUDE (user_code, item_code)
FROM events
INNER JOIN users ON events.user_code = users.code
INNER JOIN items ON events.item_code = items.code
WHERE users."index" >= $begin AND users."index" < $end
ORDER BY users."index", COLUMNS(lambda name: list_contains($order, name));
