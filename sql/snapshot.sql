-- The events strictly before $as_of, with integers in place of text ids.
SELECT
    source.file_row_number::UINTEGER AS source_row,
    source_users.first_row::UINTEGER AS user_row,
    source_items.first_row::UINTEGER AS item_row,
    epoch_ns(source."time") AS nanoseconds
FROM source
INNER JOIN source_users ON source."user" = source_users.id
INNER JOIN source_items ON source.item = source_items.id
WHERE $as_of::BIGINT IS NULL OR epoch_ns(source."time") < $as_of;
