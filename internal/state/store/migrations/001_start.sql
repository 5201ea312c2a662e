-- Times are Unix milliseconds.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- One row, raised by every change that a gateway must hear of.
CREATE TABLE revision (n BIGINT NOT NULL);
INSERT INTO revision VALUES (0);

-- What a root Mission shares with its descendants and successors.
CREATE TABLE families (
    id         TEXT PRIMARY KEY,
    revision   BIGINT NOT NULL,
    tools      TEXT NOT NULL,
    legs       TEXT NOT NULL,
    tainted_by TEXT NOT NULL
);
CREATE INDEX families_by_revision ON families (revision);

CREATE TABLE missions (
    id             TEXT PRIMARY KEY,
    revision       BIGINT NOT NULL,
    family         TEXT NOT NULL REFERENCES families,
    parent         TEXT NOT NULL,
    successor      TEXT NOT NULL,
    state          TEXT NOT NULL,
    paused         BOOLEAN NOT NULL,
    version        BIGINT NOT NULL,
    cause          TEXT NOT NULL,
    token_digest   TEXT NOT NULL,
    source         TEXT NOT NULL,
    goal           TEXT NOT NULL,
    subject        TEXT NOT NULL,
    approver       TEXT NOT NULL,
    authority_hash TEXT NOT NULL,
    created_at     BIGINT NOT NULL,
    expires_at     BIGINT NOT NULL
);
CREATE INDEX missions_by_revision ON missions (revision);
CREATE INDEX missions_by_parent ON missions (parent);
CREATE INDEX missions_by_token ON missions (token_digest);
CREATE INDEX missions_by_source ON missions (source);
CREATE INDEX missions_by_expiry ON missions (state, expires_at);

-- The file as it was approved, byte for byte, and the grants that its profiles gave then.
CREATE TABLE mission_files (mission TEXT PRIMARY KEY REFERENCES missions, content BLOB NOT NULL, compiled BLOB);

-- Digests of the values and hosts that a person has vouched for.
CREATE TABLE vouched (family TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (family, digest));

CREATE TABLE counters (mission TEXT NOT NULL, name TEXT NOT NULL, used BIGINT NOT NULL, PRIMARY KEY (mission, name));
CREATE TABLE wildcard_names (mission TEXT NOT NULL, host TEXT NOT NULL, PRIMARY KEY (mission, host));

CREATE TABLE spent_permits (id TEXT PRIMARY KEY, expires_at BIGINT NOT NULL);
CREATE INDEX spent_permits_by_expiry ON spent_permits (expires_at);

CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    mission    TEXT NOT NULL REFERENCES missions,
    state      TEXT NOT NULL,
    digest     TEXT NOT NULL,
    grant_name TEXT NOT NULL,
    method     TEXT NOT NULL,
    origin     TEXT NOT NULL,
    why        TEXT NOT NULL,
    names_host TEXT NOT NULL,
    decided_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX approvals_by_mission ON approvals (mission, state);
CREATE INDEX approvals_by_expiry ON approvals (state, expires_at);

-- Kept only while its approval is open.
CREATE TABLE approval_contents (
    approval TEXT PRIMARY KEY REFERENCES approvals,
    url      TEXT NOT NULL,
    header   TEXT NOT NULL,
    body     BLOB
);

CREATE TABLE gateways (id TEXT PRIMARY KEY, lease_ms BIGINT NOT NULL, beats BIGINT NOT NULL, confirmed BIGINT NOT NULL);

CREATE TABLE checkpoints (log TEXT PRIMARY KEY, seq BIGINT NOT NULL, signed TEXT NOT NULL);
