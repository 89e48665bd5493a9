-- The users known before $as_of, with codes from 0: in order of appearance or, with a $seed, of a
-- hash, which tells nothing of the rows' order, of the ids' order or of when the user has events.
SELECT
    "user" AS id,
    (
        row_number() OVER (
            ORDER BY md5_number($seed::VARCHAR || ' ' || "user"), min(file_row_number)
        ) - 1
    )::UINTEGER AS code
FROM source
WHERE
    ($as_of::BIGINT IS NULL OR epoch_ns("time") < $as_of)
    AND ($since::BIGINT IS NULL OR "time" >= make_timestamp_ns($since))
GROUP BY "user";
