-- The users known before $as_of, with codes from 0 in order of appearance.
SELECT "user" AS id, (row_number() OVER (ORDER BY min(file_row_number)) - 1)::UINTEGER AS code
FROM source
WHERE $as_of::BIGINT IS NULL OR epoch_ns("time") < $as_of
GROUP BY "user";
