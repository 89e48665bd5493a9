-- The last event is the test and the one before it the validation. Shorter users only train.
SELECT
    "index" AS "user",
    CASE WHEN events >= 3 THEN events - 2 ELSE events END AS validation_from,
    CASE WHEN events >= 3 THEN events - 1 ELSE events END AS test_from,
    events
FROM users
ORDER BY "index";
