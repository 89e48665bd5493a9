-- A digest of the attributes of the items that have an event strictly before $as_of.
SELECT
    bit_xor(
        md5_number(json_array(item, list_sort(list_distinct(attributes)))::VARCHAR)
    )::VARCHAR AS digest
FROM described
WHERE item IN (
    SELECT source.item FROM source
    WHERE epoch_ns(source."time") < $as_of
);
