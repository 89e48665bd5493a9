-- Counts the rules: a run that is followed $support times or more, mostly by one item.
WITH followed AS (
    SELECT run, count(*) AS times
    FROM windows
    WHERE next_1 IS NOT NULL
    GROUP BY run
    HAVING count(*) >= $support
)

SELECT count(*) AS rules
FROM followers
INNER JOIN followed USING (run)
WHERE followers.times >= followed.times * $confidence;
