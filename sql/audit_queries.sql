-- Counts the queries and targets in `held_out`, and those that no model can know or hit.
WITH by_query AS (
    SELECT
        "user",
        asked,
        fitted_user,
        count(*) AS targets,
        count(*) FILTER (item >= $catalogue) AS outside,
        count(*) FILTER (item < $catalogue AND NOT if($refitted, refits, trains)) AS cold
    FROM held_out
    INNER JOIN item_counts USING (item)
    GROUP BY "user", query_row, asked, fitted_user
)

SELECT
    count(*) FILTER (asked) AS queries,
    count(*) FILTER (NOT asked) AS unasked_queries,
    count(DISTINCT "user") FILTER (asked) AS users,
    count(DISTINCT "user") FILTER (asked AND NOT fitted_user) AS cold_users,
    coalesce(sum(targets) FILTER (asked), 0)::BIGINT AS targets,
    coalesce(sum(outside) FILTER (asked), 0)::BIGINT AS outside,
    coalesce(sum(cold) FILTER (asked), 0)::BIGINT AS cold
FROM by_query;
