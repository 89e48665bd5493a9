-- The last step is the test and the one before it the validation. Users with fewer only train.
SELECT
    "index" AS "user",
    CASE WHEN steps >= 3 THEN steps - 2 ELSE steps END AS validation_step,
    CASE WHEN steps >= 3 THEN steps - 1 ELSE steps END AS test_step,
    events
FROM users
ORDER BY "index";
