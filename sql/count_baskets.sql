-- The users again. Their steps are now the instants that hold a target, not the targets.
WITH baskets AS (
    SELECT DISTINCT COLUMNS('^(user_code|nanoseconds|tiebreak)$')
    FROM events
    WHERE is_target AND part = 0
),

counts AS (
    SELECT user_code AS code, count(*) AS baskets FROM baskets GROUP BY user_code
)

SELECT users.* REPLACE (coalesce(counts.baskets, 0) AS steps)
FROM users
LEFT JOIN counts USING (code)
ORDER BY users."index";
