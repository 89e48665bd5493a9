-- A seeded draw for each user or item that is left, in the order of their index.
SELECT md5_number_lower(concat_ws(' ', $side, $seed::VARCHAR, id)) AS draw
FROM query_table($side)
ORDER BY "index";
