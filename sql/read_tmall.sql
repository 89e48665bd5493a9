-- The purchases in the IJCAI-15 log. Its days are MMDD, all in one year that it does not name.
SELECT
    nullif(user_id, '') AS "user",
    nullif(item_id, '') AS item,
    make_date($year, time_stamp // 100, time_stamp % 100)::TIMESTAMP AS "time",
    nullif(cat_id, '') AS category
FROM read_csv(
    $path,
    delim = ',',
    header = true,
    auto_detect = false,
    nullstr = 'NULL',  -- So that an empty day or action is an error, with its line.
    columns = {
        'user_id': 'VARCHAR',
        'item_id': 'VARCHAR',
        'cat_id': 'VARCHAR',
        'seller_id': 'VARCHAR',
        'brand_id': 'VARCHAR',
        'time_stamp': 'INTEGER',
        'action_type': 'INTEGER'
    }
)
WHERE action_type = $purchase;
