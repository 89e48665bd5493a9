-- The nanosecond after the last event, and after the last that is not in a given test part.
SELECT
    max(nanoseconds) + 1 AS "end",
    max(nanoseconds) FILTER (part < 2) + 1 AS fitted_end,
    bool_or(part = 2) AS has_test_part
FROM events;
