-- Numbers the users that are left from 0: those of the fitted period first, then by first appearance.
WITH kept AS (
    SELECT
        user_row,
        count(*) AS events,
        bool_or($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before) AS fitted
    FROM events
    GROUP BY user_row
)

SELECT
    (row_number() OVER (ORDER BY kept.fitted DESC, kept.user_row) - 1)::INTEGER AS "index",
    source_users.id,
    kept.*
FROM kept
INNER JOIN source_users ON kept.user_row = source_users.first_row
ORDER BY "index";
