-- Whether each of the users or the items still has an event, in the order of their index.
SELECT coalesce(code IN (SELECT if($side = 'users', user_code, item_code) FROM events), false) AS warm
FROM query_table($side)
ORDER BY "index";
