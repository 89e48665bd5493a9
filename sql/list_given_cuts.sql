-- The given parts, unchanged.
SELECT "user", validation_from, test_from, events FROM parts ORDER BY "user";
