-- The events strictly before $as_of, with integers in place of text ids, parts and kinds.
-- From `part` on, the columns stand in the order in which they sort events.
-- Every id has a match, and an inner join would spend time on filtering for it.
SELECT
    source_users.code AS user_code,
    source_items.code AS item_code,
    coalesce(list_contains($targets::VARCHAR[], source.kind), true) AS is_target,
    (CASE source.part WHEN 'validation' THEN 1 WHEN 'test' THEN 2 ELSE 0 END)::UTINYINT AS part,
    epoch_ns(source."time") AS nanoseconds,
    source.* EXCLUDE ("user", item, "time", part, file_row_number)
    REPLACE ((list_position($kinds::VARCHAR[], source.kind) - 1)::USMALLINT AS kind),
    source.file_row_number::UINTEGER AS source_row
FROM source
LEFT JOIN source_users ON source."user" = source_users.id
LEFT JOIN source_items ON source.item = source_items.id
WHERE $as_of::BIGINT IS NULL OR epoch_ns(source."time") < $as_of;
