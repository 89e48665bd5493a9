-- The users or the items that are left, in the order of their index.
SELECT COLUMNS('^(id|fitted|ranked)$') FROM query_table($side) ORDER BY "index";
