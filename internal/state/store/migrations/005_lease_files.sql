-- On SQLite, gateways now renew their leases in files. An earlier version would not wait for them
-- when it revokes, so the new format number is there to make it refuse the store.
DELETE FROM gateways WHERE beats < 0;
