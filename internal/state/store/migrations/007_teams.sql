-- labels is ",KEY=VALUE,KEY=VALUE,", or empty. owner names the admin token that started the family.
ALTER TABLE missions ADD COLUMN labels TEXT NOT NULL DEFAULT '';
ALTER TABLE missions ADD COLUMN owner TEXT NOT NULL DEFAULT '';
-- A Mission with a heartbeat is revoked once beat_until has passed.
ALTER TABLE missions ADD COLUMN heartbeat_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE missions ADD COLUMN beat_until BIGINT NOT NULL DEFAULT 0;

ALTER TABLE admin_tokens ADD COLUMN templates TEXT NOT NULL DEFAULT '';
ALTER TABLE admin_tokens ADD COLUMN no_self_approval BOOLEAN NOT NULL DEFAULT FALSE;

-- The secrets that came with a Mission, encrypted.
CREATE TABLE supplied_secrets (family TEXT NOT NULL, name TEXT NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (family, name));

-- The idempotency keys of Missions that have been pruned.
CREATE TABLE pruned_keys (name TEXT PRIMARY KEY);

-- A copy of each node's log, in batches of whole lines. Places number the records of all logs, in order of arrival.
CREATE TABLE record_batches (
    last_place BIGINT PRIMARY KEY,
    log        TEXT NOT NULL,
    first_seq  BIGINT NOT NULL,
    last_seq   BIGINT NOT NULL,
    records    BLOB NOT NULL
);
CREATE UNIQUE INDEX record_batches_by_log ON record_batches (log, last_seq);
CREATE TABLE batch_missions (mission TEXT NOT NULL, last_place BIGINT NOT NULL, PRIMARY KEY (mission, last_place));
CREATE INDEX batch_missions_by_place ON batch_missions (last_place);
CREATE INDEX once_by_mission ON once (mission);
