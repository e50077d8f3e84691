-- Each `json` column holds a serialised type that may gain fields and never loses or renames one.

CREATE TABLE machines (
    id TEXT PRIMARY KEY, -- T3's environment id
    json TEXT NOT NULL
) STRICT;

-- The machine that last answered at a T3 home or a URL.
CREATE TABLE places (
    place TEXT PRIMARY KEY,
    machine TEXT NOT NULL
) STRICT;

CREATE TABLE threads (
    key INTEGER PRIMARY KEY,
    machine TEXT NOT NULL,
    json TEXT NOT NULL
) STRICT;
CREATE INDEX threads_by_machine ON threads (machine);

-- Written with a thread's messages: which state of the thread they show, and its requests and files.
CREATE TABLE histories (
    thread INTEGER PRIMARY KEY,
    revision TEXT NOT NULL,
    conversation TEXT,
    json TEXT
) STRICT;

-- The key is the thread's key times 2^24 plus the position, so a thread's messages lie together.
CREATE TABLE messages (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    role TEXT NOT NULL,
    turn_id TEXT,
    streaming INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    attachments TEXT,
    text TEXT NOT NULL
) STRICT;

-- Which messages have which three characters. It is given text that we have folded ourselves.
CREATE VIRTUAL TABLE trigrams USING fts5 (
    text, content = '', contentless_delete = 1, detail = none, tokenize = 'trigram case_sensitive 1'
);
CREATE VIRTUAL TABLE trigram_uses USING fts5vocab (trigrams, instance);

-- Messages that `trigrams` does not cover yet. Searches read these directly.
CREATE TABLE unindexed (key INTEGER PRIMARY KEY) STRICT;

-- Event cursors from before `oldest_cursor` cannot be resumed.
CREATE TABLE events (oldest_cursor INTEGER NOT NULL) STRICT;
INSERT INTO events VALUES (CAST(unixepoch('subsec') * 1000 AS INTEGER) * 1000 - 1000);

-- For each kind of reader: its machines by name, and the cursor from which they have been those.
CREATE TABLE event_views (
    reader TEXT PRIMARY KEY,
    machines TEXT NOT NULL,
    since INTEGER NOT NULL
) STRICT;
