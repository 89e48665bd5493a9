-- The users known before $as_of, each named by the source row where they first appear.
SELECT "user" AS id, min(file_row_number) AS first_row
FROM source
WHERE $as_of::BIGINT IS NULL OR epoch_ns("time") < $as_of
GROUP BY "user";
