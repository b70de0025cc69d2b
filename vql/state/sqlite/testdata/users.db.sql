-- The last format of users.db, with some rows.
CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE COLLATE NOCASE, account TEXT NOT NULL);
CREATE TABLE property_changes (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, user TEXT NOT NULL, key TEXT NOT NULL, old TEXT, new TEXT);
CREATE TABLE restrictions (name TEXT NOT NULL, kind TEXT NOT NULL, user TEXT NOT NULL COLLATE NOCASE, PRIMARY KEY (name, kind, user));
CREATE TABLE waivers (name TEXT NOT NULL, user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE, PRIMARY KEY (name, user_id));

INSERT INTO users VALUES (4, 'ann', '{"hash": "secret-hash"}'), (9, 'dropped', '{}');
DELETE FROM users WHERE id = 9;
INSERT INTO restrictions VALUES ('p', 'policy', 'ann');
INSERT INTO waivers VALUES ('p', 4);
INSERT INTO property_changes VALUES (3, 1, 'ann', 'key', NULL, 'value');
PRAGMA user_version = 2;
