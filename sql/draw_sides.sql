-- The part that each user is in, by a hash of their id alone. The held-out parts lie at the two
-- ends of the range, so that the size of one does not move the other's users.
WITH drawn AS (
    SELECT code, md5_number_lower(concat_ws(' ', 'side', $seed::VARCHAR, id)) / 2 ** 64 AS draw
    FROM source_users
)

SELECT
    code,
    CASE
        WHEN draw < $test_share THEN 'test'
        WHEN draw >= 1 - $validation_share THEN 'validation'
        ELSE 'train'
    END AS side
FROM drawn;
