-- The last format of cache.db, with some rows.
CREATE TABLE entries (
	id INTEGER PRIMARY KEY AUTOINCREMENT, relation TEXT NOT NULL UNIQUE,
	db TEXT NOT NULL, name TEXT NOT NULL, live INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX entries_of_view ON entries (db, name);
CREATE TABLE dues (
	id INTEGER PRIMARY KEY AUTOINCREMENT, db TEXT NOT NULL, name TEXT NOT NULL, summary INTEGER NOT NULL,
	stage TEXT NOT NULL, owner TEXT NOT NULL, write INTEGER NOT NULL, cause TEXT NOT NULL,
	failure TEXT NOT NULL DEFAULT '', failures INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0);
CREATE INDEX dues_of_view ON dues (db, name);
ALTER TABLE dues ADD COLUMN until INTEGER NOT NULL DEFAULT 0;

INSERT INTO entries VALUES (3, 'vqload_cache_t', 'admin', 'cached', true, CAST('{"rows": 12}' AS BLOB));
INSERT INTO dues VALUES
	(20, 'admin', 'cached', false, 'late', 'load', 0, 'a write', 'why', 2, 100, 200),
	(21, 'admin', 'cached', false, 'left', '', 0, 'cleared', '', 0, 0, 0);
DELETE FROM dues WHERE id = 21;
PRAGMA user_version = 2;
