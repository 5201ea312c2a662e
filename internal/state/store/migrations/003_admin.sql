-- A token is kept as its digest. expires_at and revoked_at are 0 for never.
CREATE TABLE admin_tokens (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    digest     TEXT NOT NULL UNIQUE,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL
);
CREATE INDEX admin_tokens_by_name ON admin_tokens (name);

-- Lists are paged in this order.
CREATE INDEX missions_by_age ON missions (created_at, id);
CREATE INDEX approvals_by_age ON approvals (created_at, id);
CREATE INDEX missions_by_family ON missions (family);
