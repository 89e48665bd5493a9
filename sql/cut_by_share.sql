-- Where each user's validation and test parts start. Decimals, as 0.7 * n is inexact in floats.
SELECT
    "index" AS "user",
    ceil(events * $validation_from::DECIMAL(10, 9))::BIGINT AS validation_from,
    ceil(events * $test_from::DECIMAL(10, 9))::BIGINT AS test_from,
    events
FROM users
ORDER BY "index";
