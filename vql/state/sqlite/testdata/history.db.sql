-- The last format of history.db, with some rows.
CREATE TABLE loads (id TEXT PRIMARY KEY, started INTEGER NOT NULL, unfinished INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX loads_by_start ON loads (started);
CREATE INDEX unfinished_loads ON loads (started) WHERE unfinished;
CREATE TABLE scratch_tables (name TEXT PRIMARY KEY, place TEXT NOT NULL, record TEXT NOT NULL);
ALTER TABLE loads ADD COLUMN shortened INTEGER NOT NULL DEFAULT false;
CREATE INDEX loads_to_prune ON loads (started) WHERE NOT shortened AND NOT unfinished;

INSERT INTO loads (rowid, id, started, unfinished, record, shortened) VALUES
	(40, 'b', 1, false, '{"id": "b"}', true), (50, 'a', 2, false, '{"id": "a"}', false);
INSERT INTO scratch_tables VALUES ('moved', 'place', '{"name": "moved"}');
PRAGMA user_version = 2;
