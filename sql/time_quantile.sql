-- The time of the target that has $share of all targets before it.
SELECT nanoseconds
FROM events
WHERE is_target
ORDER BY nanoseconds
LIMIT 1 OFFSET (
    SELECT floor(count(*) * $share::DECIMAL(10, 9))::BIGINT FROM events WHERE is_target
);
