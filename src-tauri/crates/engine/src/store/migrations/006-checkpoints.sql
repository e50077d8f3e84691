-- The files that each turn changed. They have rows of their own, so that a new turn does not rewrite them all.
CREATE TABLE checkpoints (
    thread INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    position INTEGER NOT NULL, -- orders those of one turn
    json TEXT NOT NULL,
    PRIMARY KEY (thread, turn, position)
) STRICT, WITHOUT ROWID;

INSERT INTO checkpoints
SELECT thread, CAST(listed.value ->> 'turn' AS INTEGER), listed.key, listed.value
FROM histories, json_each(iif(json_valid(histories.json), histories.json, NULL), '$.checkpoints') AS listed;
UPDATE histories SET json = json_remove(json, '$.checkpoints') WHERE json_valid(json);
