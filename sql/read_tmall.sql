-- The purchases in the IJCAI-15 log. Its days are MMDD, all in one year that it does not name.
SELECT
    user_id AS "user",
    item_id AS item,
    make_date($year, time_stamp // 100, time_stamp % 100)::TIMESTAMP AS "time",
    cat_id AS category
FROM read_csv(
    $path,
    delim = ',',
    header = true,
    auto_detect = false,
    force_not_null = ['time_stamp', 'action_type'],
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
