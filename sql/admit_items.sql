-- Numbers the items anew: the fitted ones as before, the other admitted ones, then the rest.
-- Those in the middle go by a hash, so that their order does not tell which have a held-out event.
WITH joined AS (
    SELECT
        coalesce(items.id, admitted.item) AS id,
        items."index" AS earlier,
        items.code,
        coalesce(items.fitted, false) AS fitted,
        coalesce(items.fitted, false) OR admitted.item IS NOT NULL AS ranked
    FROM items
    FULL JOIN admitted ON items.id = admitted.item
)

SELECT
    (
        row_number() OVER (
            ORDER BY
                fitted DESC, ranked DESC, if(ranked AND NOT fitted, md5_number(id), NULL), earlier
        ) - 1
    )::INTEGER AS "index",
    id,
    code,
    fitted,
    ranked
FROM joined
ORDER BY "index";
