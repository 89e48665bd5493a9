-- The steps at which each user's validation and test parts start.
-- Decimals, as 0.7 * n is inexact in floats.
SELECT
    "index" AS "user",
    ceil(steps * $validation_from::DECIMAL(10, 9))::BIGINT AS validation_step,
    ceil(steps * $test_from::DECIMAL(10, 9))::BIGINT AS test_step,
    events
FROM users
ORDER BY "index";
