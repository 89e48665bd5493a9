-- Draws from the latest quarter of a split's events, and counts those that `source` has too.
WITH latest AS (
    SELECT "user", item, nanoseconds
    FROM events
    WHERE
        nanoseconds IS NULL
        OR nanoseconds // 1000000000 >= (
            SELECT approx_quantile(nanoseconds // 1000000000, 0.75) FROM events
        )
    ORDER BY hash("user", item, nanoseconds)
    LIMIT $sample
),

drawn AS (
    SELECT users.id AS "user", items.id AS item, latest.nanoseconds
    FROM latest
    INNER JOIN users ON latest."user" = users.file_row_number
    INNER JOIN items ON latest.item = items.file_row_number
    WHERE $read_before::BIGINT IS NULL OR latest.nanoseconds < $read_before
)

SELECT
    (SELECT count(*) FROM drawn) AS drawn,
    count(*) AS found
FROM drawn
SEMI JOIN source
    ON
        drawn."user" = source."user"
        AND drawn.item = source.item
        AND drawn.nanoseconds IS NOT DISTINCT FROM epoch_ns(source."time");
