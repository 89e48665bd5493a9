-- A digest of the events strictly before $as_of, with all their columns and in any order.
SELECT sum(md5_number_lower(to_json(earlier)::VARCHAR))::VARCHAR AS digest
FROM (
    SELECT * EXCLUDE (file_row_number) REPLACE (epoch_ns("time") AS "time")
    FROM source
    WHERE epoch_ns("time") < $as_of
) AS earlier;
