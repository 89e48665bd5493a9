-- When the events start and end, and when those outside a given test part end. Ends are exclusive.
SELECT
    min(nanoseconds) AS start,
    max(nanoseconds) + 1 AS "end",
    max(nanoseconds) FILTER (part < 2) + 1 AS fitted_end,
    bool_or(part = 2) AS has_test_part
FROM events;
