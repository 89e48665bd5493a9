-- The time of the event that has $share of all events before it.
SELECT nanoseconds
FROM events
ORDER BY nanoseconds
LIMIT 1 OFFSET (SELECT floor(count(*) * $share::DECIMAL(10, 9))::BIGINT FROM events);
