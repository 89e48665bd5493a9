-- A digest of what a split of $as_of can know of items: of those that have an event strictly before
-- it, or a `since`. A cut lies before the date, so each earlier change of an item counts.
WITH all_columns AS (
    SELECT * FROM described
    UNION ALL BY NAME
    SELECT NULL::VARCHAR AS features, NULL::BIGINT AS since, NULL::BIGINT AS "time"
    WHERE FALSE
),

earlier AS (
    SELECT
        item,
        "time",
        list_sort(list_distinct(attributes)) AS attributes,
        features,
        CASE WHEN since < $as_of THEN since END AS since
    FROM all_columns
    WHERE "time" IS NULL OR "time" < $as_of
),

changes AS (
    SELECT
        item,
        attributes,
        features,
        since,
        -- The events tell the time of an item's first row.
        CASE WHEN row_number() OVER of_item > 1 THEN "time" END AS changed
    FROM earlier
    WHERE
        since IS NOT NULL
        OR item IN (
            SELECT source.item FROM source
            WHERE epoch_ns(source."time") < $as_of
        )
    WINDOW of_item AS (PARTITION BY item ORDER BY "time")
    QUALIFY
        row(attributes, features, since)
        IS DISTINCT FROM lag(row(attributes, features, since)) OVER of_item
)

SELECT
    bit_xor(md5_number(
        json_array(item, attributes)::VARCHAR
        -- Nothing if all are null, so that attributes alone keep the digests that ledgers hold.
        || replace(json_array(features, since, changed)::VARCHAR, '[null,null,null]', '')
    ))::VARCHAR AS digest
FROM changes;
