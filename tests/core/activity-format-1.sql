-- An activity log as Casekey 0.1.0 wrote it. The rows are invented.
BEGIN TRANSACTION;
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, latest REAL NOT NULL, kind INTEGER NOT NULL,
    user TEXT NOT NULL, client TEXT NOT NULL, matter_ids TEXT NOT NULL, record_ids TEXT NOT NULL,
    size INTEGER NOT NULL, duration_ms INTEGER NOT NULL, detail TEXT NOT NULL
);
INSERT INTO "events" VALUES(1,1790000000.0,1790000000.0,1,'sam','claude-ai','[]','[]',0,0,'');
INSERT INTO "events" VALUES(2,1790000060.0,1790000060.0,2,'sam','Claude','[7, 8]','["doc:7"]',120,15,'overview');
INSERT INTO "events" VALUES(3,1790000120.0,1790000120.0,3,'sam','Claude','[7]','[]',0,0,'');
INSERT INTO "events" VALUES(4,1790000180.0,1790000180.0,4,'sam','Zoë','[]','[]',0,0,'');
CREATE TABLE kinds (
    id INTEGER PRIMARY KEY, connection TEXT NOT NULL, action TEXT NOT NULL, outcome TEXT NOT NULL,
    UNIQUE (connection, action, outcome)
);
INSERT INTO "kinds" VALUES(1,'kosmos','start','done');
INSERT INTO "kinds" VALUES(2,'kosmos','read_matter','allowed');
INSERT INTO "kinds" VALUES(3,'kosmos','add_fact','sending');
INSERT INTO "kinds" VALUES(4,'obscura','list_folders','denied');
CREATE TABLE lookup (
    matter TEXT, kind INTEGER, event INTEGER, time REAL NOT NULL, PRIMARY KEY (matter, kind, event)
) WITHOUT ROWID;
INSERT INTO "lookup" VALUES('',1,1,1790000000.0);
INSERT INTO "lookup" VALUES('',2,2,1790000060.0);
INSERT INTO "lookup" VALUES('',3,3,1790000120.0);
INSERT INTO "lookup" VALUES('',4,4,1790000180.0);
INSERT INTO "lookup" VALUES('7',2,2,1790000060.0);
INSERT INTO "lookup" VALUES('7',3,3,1790000120.0);
INSERT INTO "lookup" VALUES('8',2,2,1790000060.0);
CREATE INDEX events_by_latest ON events (latest);
CREATE INDEX lookup_by_time ON lookup (matter, kind, time);
CREATE TRIGGER added AFTER INSERT ON events BEGIN 
    INSERT INTO lookup SELECT '', new.kind, new.id, new.time
    UNION SELECT CAST(value AS TEXT), new.kind, new.id, new.time FROM json_each(new.matter_ids); END;
CREATE TRIGGER changed AFTER UPDATE OF kind ON events BEGIN 
    DELETE FROM lookup WHERE kind = old.kind AND event = old.id
    AND matter IN (SELECT '' UNION ALL SELECT CAST(value AS TEXT) FROM json_each(old.matter_ids)); 
    INSERT INTO lookup SELECT '', new.kind, new.id, new.time
    UNION SELECT CAST(value AS TEXT), new.kind, new.id, new.time FROM json_each(new.matter_ids); END;
CREATE TRIGGER removed AFTER DELETE ON events BEGIN 
    DELETE FROM lookup WHERE kind = old.kind AND event = old.id
    AND matter IN (SELECT '' UNION ALL SELECT CAST(value AS TEXT) FROM json_each(old.matter_ids)); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',4);
COMMIT;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
