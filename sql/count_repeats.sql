SELECT count(*) - count(DISTINCT user_row::UBIGINT << 32 | item_row) AS repeats FROM events;
