SELECT count(*) - count("time") AS events FROM source;
