-- All of a user's events are in the part of their side.
SELECT
    users."index" AS "user",
    if(sides.side = 'train', users.events, 0) AS validation_from,
    if(sides.side = 'test', 0, users.events) AS test_from,
    users.events
FROM users
INNER JOIN sides USING (code)
ORDER BY users."index";
