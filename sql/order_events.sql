-- Each user's events by time. Ties keep the source's order, or are shuffled if $tie_seed is set.
SELECT users."index" AS "user", items."index" AS item, events.nanoseconds
FROM events
INNER JOIN users USING (user_row)
INNER JOIN items USING (item_row)
ORDER BY
    users."index",
    events.nanoseconds,
    CASE
        WHEN $tie_seed::BIGINT IS NOT NULL AND events.nanoseconds IS NOT NULL
            THEN hash(hash(hash($tie_seed::BIGINT) // 2 + users."index") // 2 + items."index")
    END,
    events.source_row;
