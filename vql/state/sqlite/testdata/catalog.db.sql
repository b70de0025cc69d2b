-- The last format of catalog.db, with some rows.
CREATE TABLE elements (
	id INTEGER PRIMARY KEY, kind TEXT NOT NULL, db TEXT NOT NULL, name TEXT NOT NULL,
	class TEXT NOT NULL, folder TEXT NOT NULL, description TEXT NOT NULL, definition BLOB NOT NULL,
	UNIQUE (kind, db, name));
CREATE TABLE dependencies (
	element INTEGER NOT NULL REFERENCES elements ON DELETE CASCADE,
	uses INTEGER NOT NULL REFERENCES elements ON DELETE CASCADE,
	PRIMARY KEY (element, uses)) WITHOUT ROWID;
CREATE INDEX dependents ON dependencies (uses);
INSERT INTO elements VALUES
	(1, 'database', '', 'admin', '', '', '', '{"name": {"name": "admin"}}'),
	(2, 'data source', 'admin', 'embedded', 'JDBC', '', 'The built-in database', '');
INSERT INTO dependencies VALUES (2, 1);

INSERT INTO elements VALUES
	(7, 'view', 'admin', 'cached', 'derived', '', '', CAST('{"name": {"name": "cached"}, "cache": {"mode": "full"}}' AS BLOB)),
	(8, 'view', 'admin', 'summed', 'summary', '', '', CAST('{"name": {"name": "summed"}}' AS BLOB)),
	(9, 'view', 'admin', 'owned', 'derived', '', '', CAST('{"owner": {"id": 4}}' AS BLOB)),
	(10, 'data source', 'admin', 'sealed', 'JDBC', '', '', x'00ff');
INSERT INTO dependencies VALUES (9, 7);
PRAGMA user_version = 1;
