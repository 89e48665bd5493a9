-- Where each user's validation and test parts start, for two instants that all users share.
SELECT
    users."index" AS "user",
    count(*) FILTER (events.nanoseconds < $validation_from) AS validation_from,
    count(*) FILTER (events.nanoseconds < $test_from) AS test_from,
    count(*) AS events
FROM events
INNER JOIN users ON events.user_code = users.code
GROUP BY users."index"
ORDER BY users."index";
