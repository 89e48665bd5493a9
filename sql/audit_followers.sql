-- How often each item follows each run, if often enough for a rule. `id` names the longer run.
SELECT (row_number() OVER ())::INTEGER AS id, run, next_1, count(*) AS times
FROM windows
WHERE next_1 IS NOT NULL
GROUP BY run, next_1
HAVING count(*) >= $support * $confidence;
