-- The wanted values as text. A long fraction is quoted first, as a double would lose its end.
SELECT
    json_extract_string(
        if(
            regexp_matches(json, '\.\d{6}'),
            regexp_replace(json, '([{,]\s*"[^"\\]*"\s*:\s*)(\d+\.\d{6,})(\s*[,}])', '\1"\2"\3', 'g'),
            json::VARCHAR
        ),
        $pointers
    ) AS cells
FROM read_ndjson_objects($source, hive_partitioning = false);
