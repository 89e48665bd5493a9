-- Each event's item as a run of one, with the user's next five. The file is in order already.
SELECT
    item AS run,
    if(lead("user", 1) OVER () = "user", lead(item, 1) OVER (), NULL) AS next_1,
    if(lead("user", 2) OVER () = "user", lead(item, 2) OVER (), NULL) AS next_2,
    if(lead("user", 3) OVER () = "user", lead(item, 3) OVER (), NULL) AS next_3,
    if(lead("user", 4) OVER () = "user", lead(item, 4) OVER (), NULL) AS next_4,
    if(lead("user", 5) OVER () = "user", lead(item, 5) OVER (), NULL) AS next_5
FROM events;
