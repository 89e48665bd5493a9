-- The last $share of each user's training steps validates, rounded up. A first step always trains.
SELECT
    "user",
    greatest(steps - ceil(steps * $share::DECIMAL(10, 9))::BIGINT, 1) AS validation_step,
    test_from,
    events
FROM parts
ORDER BY "user";
