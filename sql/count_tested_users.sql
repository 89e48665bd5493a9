-- Whether most of the test part's users have no training event, as when each is a session.
SELECT count(*) FILTER (test_from = 0) * 2 > count(*) AS mostly_new
FROM parts
WHERE events > test_from;
