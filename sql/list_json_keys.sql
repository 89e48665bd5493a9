-- The keys of all lines, which stand for a header.
SELECT DISTINCT unnest(json_keys(json)) AS "key"
FROM read_ndjson_objects($source, hive_partitioning = false)
ORDER BY "key";
