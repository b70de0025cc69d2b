-- The last format of jobs.db, with some rows.
CREATE TABLE jobs (position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, pending INTEGER NOT NULL, job TEXT NOT NULL);
CREATE INDEX pending_jobs ON jobs (position) WHERE pending;
CREATE TABLE schedules (name TEXT PRIMARY KEY, next INTEGER NOT NULL, schedule TEXT NOT NULL);

INSERT INTO jobs VALUES (6, 'second', true, '{"id": "second"}'), (5, 'first', true, '{"id": "first"}');
INSERT INTO schedules VALUES ('nightly', 1, '{"name": "nightly"}');
PRAGMA user_version = 1;
