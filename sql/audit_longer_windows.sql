-- Makes each run one item longer. A run that is too rare for a rule only gets rarer, so it goes.
SELECT
    followers.id AS run,
    windows.next_2 AS next_1,
    windows.next_3 AS next_2,
    windows.next_4 AS next_3,
    windows.next_5 AS next_4,
    NULL::INTEGER AS next_5
FROM windows
INNER JOIN followers USING (run, next_1)
WHERE followers.times >= $support AND windows.next_2 IS NOT NULL;
