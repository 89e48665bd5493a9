-- Counts the queries and targets in `held_out`, and those that no model can know or hit.
SELECT
    count(DISTINCT query_row) FILTER (asked) AS queries,
    count(DISTINCT query_row) FILTER (NOT asked) AS unasked_queries,
    count(DISTINCT "user") FILTER (asked) AS users,
    count(DISTINCT "user") FILTER (asked AND NOT fitted_user) AS cold_users,
    count(*) FILTER (asked) AS targets,
    count(*) FILTER (asked AND item >= $catalogue) AS outside,
    count(*) FILTER (asked AND item < $catalogue AND NOT if($refitted, refits, trains)) AS cold
FROM held_out
INNER JOIN item_counts USING (item);
