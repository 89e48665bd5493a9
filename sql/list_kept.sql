-- The users or the items that are left, in the order of their index.
SELECT id, fitted FROM query_table($side) ORDER BY "index";
