-- project is the folder in which `run` or `agent` started the Mission. additions counts its rows below.
ALTER TABLE missions ADD COLUMN project TEXT NOT NULL DEFAULT '';
ALTER TABLE missions ADD COLUMN additions BIGINT NOT NULL DEFAULT 0;
-- When its state last changed, or 0.
ALTER TABLE missions ADD COLUMN changed_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX missions_by_project ON missions (project, created_at);

-- What a person has added to a running Mission. The first makes its revision 2.
CREATE TABLE additions (
    mission    TEXT NOT NULL REFERENCES missions,
    number     BIGINT NOT NULL,
    addition   TEXT NOT NULL,
    actor      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (mission, number)
);

-- What is added to each later run in a project.
CREATE TABLE remembered (
    id         TEXT PRIMARY KEY,
    project    TEXT NOT NULL,
    target     TEXT NOT NULL,
    summary    TEXT NOT NULL,
    actor      TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

ALTER TABLE approvals ADD COLUMN facts TEXT NOT NULL DEFAULT '{}';
ALTER TABLE approvals ADD COLUMN outcome TEXT NOT NULL DEFAULT '{}';
-- How many requests are held on it, and when the last of them gives up.
ALTER TABLE approvals ADD COLUMN waiters BIGINT NOT NULL DEFAULT 0;
ALTER TABLE approvals ADD COLUMN waits_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE approval_contents ADD COLUMN offers TEXT NOT NULL DEFAULT '{}';
