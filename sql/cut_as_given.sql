-- Where each user's given parts start, and when their training ends: by time, or else by row.
SELECT
    users."index" AS "user",
    count(*) FILTER (events.part < 1) AS validation_from,
    count(*) FILTER (events.part < 2) AS test_from,
    count(*) AS events,
    any_value(users.steps) AS steps,
    max(coalesce(events.nanoseconds, events.source_row)) FILTER (events.part < 1) AS training_end
FROM events
INNER JOIN users ON events.user_code = users.code
GROUP BY users."index";
