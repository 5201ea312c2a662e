-- Creations that a repeat must not make again. name and request are digests.
CREATE TABLE once (name TEXT PRIMARY KEY, request TEXT NOT NULL, mission TEXT NOT NULL REFERENCES missions);
