-- The keys of all lines, which stand for a header, with the shape of their values.
WITH lines AS NOT MATERIALIZED (
    SELECT json FROM read_ndjson_objects($source, hive_partitioning = false)
),

telling AS (
    -- Shapes are slow to find. If no line nests anything, one line for each set of keys will do.
    SELECT json FROM lines WHERE (SELECT bool_or(regexp_matches(json, '\[|.\{')) FROM lines)
    UNION ALL
    SELECT any_value(json) FROM lines GROUP BY json_keys(json)
)

SELECT json_group_structure(json)::VARCHAR AS shapes FROM telling;
