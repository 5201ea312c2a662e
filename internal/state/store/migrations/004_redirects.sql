-- The Locations that a family may follow. A Location may be a signed URL, so it is kept
-- only as a digest, and sealed with a key that the URL itself gives.
-- method and source, which has no query, are of the request that began it.
CREATE TABLE redirects (
    family     TEXT NOT NULL,
    digest     TEXT NOT NULL,
    method     TEXT NOT NULL,
    source     TEXT NOT NULL,
    grant_name TEXT NOT NULL,
    hops       BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    sealed     TEXT NOT NULL,
    PRIMARY KEY (family, digest)
);
CREATE INDEX redirects_by_expiry ON redirects (expires_at);
