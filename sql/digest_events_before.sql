-- A digest of the events strictly before $as_of, and of their order.
WITH earlier AS (
    SELECT
        "user",
        item,
        epoch_ns("time") AS nanoseconds,
        row_number() OVER (ORDER BY file_row_number) AS place
    FROM source
    WHERE epoch_ns("time") < $as_of
)

SELECT bit_xor(md5_number(json_array(place, "user", item, nanoseconds)::VARCHAR))::VARCHAR AS digest
FROM earlier;
