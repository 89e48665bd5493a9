-- Numbers the users or items that are left from 0: the fitted period's first, then by their codes
-- or, with $by_row, by their first fitted rows. A step is a target outside the given held-out parts.
WITH kept AS (
    SELECT
        if($side = 'users', user_code, item_code) AS code,
        count(*) AS events,
        count(*) FILTER (is_target AND part = 0) AS steps,
        bool_or(part < 2 AND ($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before))
            AS fitted,
        min(source_row) FILTER (
            $by_row AND if($holds_out_users, part < 2, nanoseconds < $fitted_before)
        ) AS first_fitted_row
    FROM events
    GROUP BY code
)

SELECT
    -- Where the source puts held-out events must not move what is fitted.
    (row_number() OVER (ORDER BY fitted DESC, coalesce(first_fitted_row, code)) - 1)::INTEGER
        AS "index",
    id,
    code,
    events,
    steps,
    fitted
FROM kept
INNER JOIN query_table('source_' || $side) USING (code)
ORDER BY "index";
