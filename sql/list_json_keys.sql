SELECT DISTINCT unnest(json_keys(json)) AS "key"
FROM read_ndjson_objects($source, hive_partitioning = false)
ORDER BY "key";
