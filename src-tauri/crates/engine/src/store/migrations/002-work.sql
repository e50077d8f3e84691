-- Messages and watchers cannot be rebuilt from T3. `finished_at` is null while there is work to do.

CREATE TABLE outbox (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    -- Makes a repeated request find the message of its first try.
    request TEXT,
    thread_id TEXT NOT NULL,
    finished_at INTEGER,
    json TEXT NOT NULL
) STRICT;
CREATE INDEX outbox_by_id ON outbox (id);
CREATE INDEX outbox_by_request ON outbox (request);
CREATE INDEX outbox_by_thread ON outbox (thread_id);
CREATE INDEX outbox_by_finish ON outbox (finished_at);

CREATE TABLE watchers (
    id TEXT PRIMARY KEY,
    finished_at INTEGER,
    json TEXT NOT NULL
) STRICT;
