-- Numbers the users that are left from 0: those of the fitted period first, then by first appearance.
WITH kept AS (
    SELECT
        user_row,
        count(*) AS events,
        bool_or($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before) AS fitted,
        -- Where the source puts later events must not move what is fitted.
        coalesce(min(source_row) FILTER (nanoseconds < $fitted_before), user_row) AS appearance
    FROM events
    GROUP BY user_row
)

SELECT
    (row_number() OVER (ORDER BY kept.fitted DESC, kept.appearance) - 1)::INTEGER AS "index",
    source_users.id,
    kept.*
FROM kept
INNER JOIN source_users ON kept.user_row = source_users.first_row
ORDER BY "index";
