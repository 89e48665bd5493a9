-- The events from $since to before $as_of, with integers in place of text ids, parts and kinds.
-- From `part` to `source_row`, the columns stand in the order in which they sort events.
-- Every id has a match, and an inner join would spend time on filtering for it.
WITH coded AS (
    SELECT
        source_users.code AS user_code,
        source_items.code AS item_code,
        (list_position($kinds::VARCHAR[], source.kind) - 1)::USMALLINT AS kind,
        coalesce(list_contains($targets::VARCHAR[], source.kind), true) AS is_target,
        (CASE source.part WHEN 'validation' THEN 1 WHEN 'test' THEN 2 ELSE 0 END)::UTINYINT AS part,
        epoch_ns(source."time") AS nanoseconds,
        COLUMNS('^(tiebreak|file_row_number)$')
    FROM source
    LEFT JOIN source_users ON source."user" = source_users.id
    LEFT JOIN source_items ON source.item = source_items.id
    WHERE
        ($as_of::BIGINT IS NULL OR epoch_ns(source."time") < $as_of)
        AND ($since::BIGINT IS NULL OR source."time" >= make_timestamp_ns($since))
)

SELECT * EXCLUDE (file_row_number), file_row_number::UINTEGER AS source_row FROM coded;
