-- Digests of the values that responses gave a family, once for each source. evaluation is the request
-- that brought the value first. planted says that the family may have sent the value before that.
CREATE TABLE captured (
    family     TEXT NOT NULL,
    digest     TEXT NOT NULL,
    source     TEXT NOT NULL,
    evaluation TEXT NOT NULL,
    planted    BOOLEAN NOT NULL,
    PRIMARY KEY (family, digest, source)
);

-- Digests of the values that a family sent after taint.
CREATE TABLE sent (family TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (family, digest));

-- How many rows a family has in each of those tables, or a few more where requests raced.
CREATE TABLE value_counts (family TEXT NOT NULL, kind TEXT NOT NULL, used BIGINT NOT NULL, PRIMARY KEY (family, kind));
