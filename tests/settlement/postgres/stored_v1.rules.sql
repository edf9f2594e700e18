SET check_function_bodies = false;
CREATE SCHEMA stored_rules;
CREATE TABLE stored_rules.log (
    "position" bigint NOT NULL,
    member bigint NOT NULL,
    stamp bigint NOT NULL,
    marker bigint NOT NULL,
    confirmed boolean NOT NULL,
    entries text NOT NULL
);
CREATE FUNCTION stored_rules.append(author bigint, known bigint, known_stamp bigint, new_entries text, key text, evicted bigint) RETURNS SETOF stored_rules.log
    LANGUAGE plpgsql
    AS $$
DECLARE
    head bigint;
    head_stamp bigint;
    bytes bigint := 0;
    is_confirmed boolean := false;
    line log;
BEGIN
    PERFORM pg_advisory_xact_lock(1213484103, 'log'::regclass::oid::integer);
    SELECT position, stamp INTO head, head_stamp FROM log ORDER BY position DESC LIMIT 1;
    IF (head, head_stamp) IS DISTINCT FROM (known, known_stamp) THEN
        -- The author has read all its earlier lines, so one that it has not read is this one.
        SELECT sum(octet_length(entries) + 100) FILTER (WHERE position > known) INTO bytes
          FROM log WHERE position >= known
        HAVING bool_or(position = known AND stamp = known_stamp)
           AND NOT bool_or(position > known AND member = author);
        IF NOT FOUND THEN RETURN; END IF;
    END IF;
    -- In the same statement as the marker, which says how far the run keys have come.
    IF key IS NULL THEN
        SELECT marker INTO line.marker FROM ledger, members WHERE members.id = author;
    ELSE
        SELECT marker, EXISTS (SELECT FROM run_keys WHERE run_key = key)
          INTO line.marker, is_confirmed FROM ledger, members WHERE members.id = author;
    END IF;
    IF NOT FOUND THEN RETURN; END IF;
    IF evicted IS NOT NULL THEN
        DELETE FROM members WHERE id = evicted AND (id = author OR expires < clock_timestamp());
        is_confirmed := NOT EXISTS (SELECT FROM members WHERE id = evicted);
    END IF;
    line := ROW(head + 1, author, (date_part('epoch', clock_timestamp()) * 1000000)::bigint,
                line.marker, is_confirmed, new_entries);
    INSERT INTO log VALUES (line.*);
    -- A long reply could wait, with the lock held, for a client that has been paused.
    IF bytes + octet_length(new_entries) > 16384 THEN RETURN; END IF;
    IF head > known THEN
        RETURN QUERY SELECT * FROM log WHERE position > known ORDER BY position;
    ELSE
        RETURN NEXT line;
    END IF;
END $$;
CREATE FUNCTION stored_rules.checkpoint(known bigint, known_stamp bigint, state text, epochs bigint, changes json, keep bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    reached bigint;
    fresh bigint[];
    newest bigint;
    deleted bigint := 0;
BEGIN
    SELECT marker INTO reached FROM ledger FOR UPDATE;
    IF reached >= known
       OR NOT EXISTS (SELECT FROM log WHERE position = known AND stamp = known_stamp) THEN
        RETURN reached;
    END IF;
    fresh := ARRAY(
        SELECT key::bigint FROM json_each_text(changes -> 'at') WHERE value::bigint > reached
    );
    DELETE FROM transactions WHERE epoch = ANY (fresh);
    DELETE FROM calls WHERE epoch = ANY (fresh);
    INSERT INTO transactions
    SELECT * FROM json_populate_recordset(NULL::transactions, changes -> 'transactions')
     WHERE epoch IN (SELECT unnest(fresh));
    INSERT INTO calls
    SELECT * FROM json_populate_recordset(NULL::calls, changes -> 'calls')
     WHERE epoch IN (SELECT unnest(fresh));
    INSERT INTO run_keys
    SELECT * FROM json_populate_recordset(NULL::run_keys, changes -> 'run_keys')
        ON CONFLICT (epoch) DO NOTHING;
    DELETE FROM resolutions WHERE epoch = ANY (fresh)
       AND NOT (SELECT phase NOT IN ('committed', 'aborted') FROM transactions WHERE epoch = resolutions.epoch);
    IF keep IS NOT NULL THEN
        SELECT epoch INTO newest FROM transactions WHERE NOT phase NOT IN ('committed', 'aborted')
         ORDER BY epoch DESC OFFSET keep LIMIT 1;
        WITH gone AS (
            DELETE FROM transactions WHERE epoch <= newest AND NOT phase NOT IN ('committed', 'aborted') RETURNING epoch
        ), their AS (
            DELETE FROM calls WHERE epoch = ANY (ARRAY(SELECT epoch FROM gone))
        )
        SELECT count(*) INTO deleted FROM gone;
    END IF;
    DELETE FROM log
     WHERE position < least(known, (SELECT min(position) FROM members)) - 10000;
    UPDATE ledger
       SET marker = known, snapshot = state, next_epoch = epochs, pruned = pruned + deleted;
    RETURN known;
END $$;
CREATE TABLE stored_rules.calls (
    epoch bigint NOT NULL,
    number integer NOT NULL,
    tool text NOT NULL,
    kind text NOT NULL,
    state text NOT NULL,
    scopes text NOT NULL,
    began bigint,
    ended bigint,
    detail text NOT NULL,
    checksum bigint NOT NULL
);
CREATE TABLE stored_rules.hitherto_version (
    version integer NOT NULL
);
CREATE TABLE stored_rules.ledger (
    id text NOT NULL,
    openings bigint NOT NULL,
    next_epoch bigint NOT NULL,
    pruned bigint NOT NULL,
    marker bigint NOT NULL,
    snapshot text NOT NULL
);
CREATE TABLE stored_rules.members (
    id bigint NOT NULL,
    process text NOT NULL,
    lease interval NOT NULL,
    expires timestamp with time zone NOT NULL,
    "position" bigint NOT NULL
);
CREATE TABLE stored_rules.questions (
    run text NOT NULL,
    id text NOT NULL,
    event text NOT NULL,
    text text NOT NULL,
    form text NOT NULL,
    answer text,
    updated_at double precision NOT NULL,
    checksum bigint NOT NULL,
    run_digest text NOT NULL
);
CREATE TABLE stored_rules.resolutions (
    epoch bigint NOT NULL,
    answer text NOT NULL,
    note text NOT NULL,
    question integer NOT NULL
);
CREATE TABLE stored_rules.run_keys (
    run_key text NOT NULL,
    epoch bigint NOT NULL,
    result text NOT NULL,
    checksum bigint NOT NULL
);
CREATE TABLE stored_rules.transactions (
    epoch bigint NOT NULL,
    phase text NOT NULL,
    committed integer NOT NULL,
    reason text,
    run_key text,
    calls integer NOT NULL,
    began_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    checksum bigint NOT NULL
);
INSERT INTO stored_rules.calls VALUES (1, 1, 'send', 'irreversible', 'started', '[["mail","saved"]]', 5, NULL, '{"args":{"to":"saved"},"idempotent":false,"voids":true,"error":"NotDone"}', 2495564553);
INSERT INTO stored_rules.calls VALUES (2, 1, 'send', 'irreversible', 'started', '[["mail","answered"]]', 15, NULL, '{"args":{"to":"answered"},"idempotent":false,"voids":true,"error":"NotDone"}', 21363905);
INSERT INTO stored_rules.hitherto_version VALUES (1);
INSERT INTO stored_rules.ledger VALUES ('25fb371e77d544d0b4cd180162a657b5', 0, 3, 0, 10, '{"position":10,"next_epoch":3,"crashed":false,"bound":[["saved",2],["answered",7]],"heard":[[3274265791449010867,10]],"reliances":[],"transactions":[{"epoch":1,"owner":null,"began_at":1798878654.067339,"result":"\"first saved\"","size":598,"phase":"stuck","recorded":"stuck","key":"saved","reason":null,"flags":["committed"],"declared":[],"footprint":[[["#run","saved"],true],[["mail","saved"],true]],"optimistic":[],"group":[],"blockers":[],"calls":[{"kept":{"tool":"send","detail":{"args":{"to":"saved"},"idempotent":false,"voids":true,"error":"NotDone"},"began":5,"ended":10,"given":4},"job":null,"call":{"op":"call","epoch":1,"kind":"irreversible","scopes":[["mail","saved"]],"tries":3},"state":"started","recorded":"started","needs":[["mail","saved"]],"unwanted":false,"doubt":false,"looked_up":false,"failures":3}],"changed":[],"unfinished":[],"queue":[1],"standing":[]},{"epoch":2,"owner":null,"began_at":1798878654.077615,"result":"\"first answered\"","size":608,"phase":"stuck","recorded":"stuck","key":"answered","reason":null,"flags":["committed"],"declared":[],"footprint":[[["#run","answered"],true],[["mail","answered"],true]],"optimistic":[],"group":[],"blockers":[],"calls":[{"kept":{"tool":"send","detail":{"args":{"to":"answered"},"idempotent":false,"voids":true,"error":"NotDone"},"began":15,"ended":20,"given":9},"job":null,"call":{"op":"call","epoch":2,"kind":"irreversible","scopes":[["mail","answered"]],"tries":3},"state":"started","recorded":"started","needs":[["mail","answered"]],"unwanted":false,"doubt":false,"looked_up":false,"failures":3}],"changed":[],"unfinished":[],"queue":[1],"standing":[]}]}');
INSERT INTO stored_rules.log VALUES (0, 0, 1798878653959551, 0, false, '[{"is":"heed"}]');
INSERT INTO stored_rules.log VALUES (1, 3274265791449010867, 1798878654067339, 0, false, '[{"is":"step","command":{"op":"begin","key":"saved"}}]');
INSERT INTO stored_rules.log VALUES (2, 3274265791449010867, 1798878654069989, 0, false, '[{"is":"step","command":{"op":"call","epoch":1,"kind":"irreversible","scopes":[["mail","saved"]],"tries":3},"tool":"send","detail":{"args":{"to":"saved"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":1},"result":"\"first saved\""}]');
INSERT INTO stored_rules.log VALUES (3, 3274265791449010867, 1798878654071459, 0, false, '[{"is":"step","command":{"op":"report","epoch":1,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (4, 3274265791449010867, 1798878654072445, 0, false, '[{"is":"step","command":{"op":"report","epoch":1,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (5, 3274265791449010867, 1798878654073353, 0, false, '[{"is":"step","command":{"op":"report","epoch":1,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (6, 3274265791449010867, 1798878654077615, 0, false, '[{"is":"step","command":{"op":"begin","key":"answered"}}]');
INSERT INTO stored_rules.log VALUES (7, 3274265791449010867, 1798878654079060, 0, false, '[{"is":"step","command":{"op":"call","epoch":2,"kind":"irreversible","scopes":[["mail","answered"]],"tries":3},"tool":"send","detail":{"args":{"to":"answered"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":2},"result":"\"first answered\""}]');
INSERT INTO stored_rules.log VALUES (8, 3274265791449010867, 1798878654084598, 0, false, '[{"is":"step","command":{"op":"report","epoch":2,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (9, 3274265791449010867, 1798878654085687, 0, false, '[{"is":"step","command":{"op":"report","epoch":2,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (10, 3274265791449010867, 1798878654086532, 0, false, '[{"is":"step","command":{"op":"report","epoch":2,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (11, 3274265791449010867, 1798878654100608, 10, false, '[{"is":"step","command":{"op":"begin","key":"logged"}}]');
INSERT INTO stored_rules.log VALUES (12, 3274265791449010867, 1798878654104696, 10, false, '[{"is":"step","command":{"op":"call","epoch":3,"kind":"irreversible","scopes":[["mail","logged"]],"tries":3},"tool":"send","detail":{"args":{"to":"logged"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":3},"result":"\"first logged\""}]');
INSERT INTO stored_rules.log VALUES (13, 3274265791449010867, 1798878654107668, 10, false, '[{"is":"step","command":{"op":"report","epoch":3,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (14, 3274265791449010867, 1798878654108512, 10, false, '[{"is":"step","command":{"op":"report","epoch":3,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (15, 3274265791449010867, 1798878654109916, 10, false, '[{"is":"step","command":{"op":"report","epoch":3,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (16, 3274265791449010867, 1798878654113004, 10, false, '[{"is":"step","command":{"op":"begin","key":"retried"}}]');
INSERT INTO stored_rules.log VALUES (17, 3274265791449010867, 1798878654116434, 10, false, '[{"is":"step","command":{"op":"call","epoch":4,"kind":"irreversible","scopes":[["mail","retried"]],"tries":3},"tool":"send","detail":{"args":{"to":"retried"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":4},"result":"\"first retried\""}]');
INSERT INTO stored_rules.log VALUES (18, 3274265791449010867, 1798878654118822, 10, false, '[{"is":"step","command":{"op":"report","epoch":4,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (19, 3274265791449010867, 1798878654120577, 10, false, '[{"is":"step","command":{"op":"report","epoch":4,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (20, 3274265791449010867, 1798878654121083, 10, false, '[{"is":"step","command":{"op":"report","epoch":4,"number":1,"outcome":"not done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (21, 3274265791449010867, 1798878654122122, 10, false, '[{"is":"take","epoch":4,"calls":[{"op":"call","epoch":4,"kind":"irreversible","scopes":[["mail","retried"]],"tries":3}],"answer":"not done","question":1}]');
INSERT INTO stored_rules.log VALUES (22, 3274265791449010867, 1798878654124235, 10, false, '[{"is":"step","command":{"op":"report","epoch":4,"number":1,"outcome":"done"},"detail":{"error":"NotDone"}}]');
INSERT INTO stored_rules.log VALUES (23, 3274265791449010867, 1798878654128243, 10, false, '[{"is":"step","command":{"op":"begin"}}]');
INSERT INTO stored_rules.log VALUES (24, 3274265791449010867, 1798878654128725, 10, false, '[{"is":"step","command":{"op":"call","epoch":5,"kind":"reversible","scopes":[["store","x"]],"tries":3},"tool":"put","detail":{"args":{"name":"x","value":"first"},"idempotent":false,"voids":true},"lacks_image":true}]');
INSERT INTO stored_rules.log VALUES (25, 3274265791449010867, 1798878654131708, 10, false, '[{"is":"image","epoch":5,"number":1,"before":{"value":null,"typed":false}}]');
INSERT INTO stored_rules.log VALUES (26, 498422223455220443, 1798878654138306, 10, false, '[{"is":"step","command":{"op":"begin"}}]');
INSERT INTO stored_rules.log VALUES (27, 498422223455220443, 1798878654149983, 10, false, '[{"is":"step","command":{"op":"call","epoch":6,"kind":"buffered","scopes":[["store","x"]],"tries":3},"tool":"stage","detail":{"args":{"name":"x","value":"gated"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":6,"gated":true}}]');
INSERT INTO stored_rules.log VALUES (28, 498422223455220443, 1798878654151503, 10, false, '[{"is":"step","command":{"op":"approve","epoch":6}}]');
INSERT INTO stored_rules.log VALUES (29, 3274265791449010867, 1798878654152358, 10, false, '[{"is":"step","command":{"op":"report","epoch":5,"number":1,"outcome":"done"},"detail":{"result":{"value":null,"typed":false}}}]');
INSERT INTO stored_rules.log VALUES (30, 3274265791449010867, 1798878654153886, 10, false, '[{"is":"step","command":{"op":"seal","epoch":5}}]');
INSERT INTO stored_rules.log VALUES (31, 498422223455220443, 1798878654157032, 10, false, '[{"is":"heed"}]');
INSERT INTO stored_rules.log VALUES (32, 498422223455220443, 1798878654157752, 10, false, '[{"is":"step","command":{"op":"report","epoch":6,"number":1,"outcome":"done"}}]');
INSERT INTO stored_rules.log VALUES (33, 3274265791449010867, 1798878654158947, 10, false, '[{"is":"step","command":{"op":"begin"}}]');
INSERT INTO stored_rules.log VALUES (34, 3274265791449010867, 1798878654160161, 10, false, '[{"is":"step","command":{"op":"call","epoch":7,"kind":"reversible","scopes":[["store","y"]],"tries":3},"tool":"put","detail":{"args":{"name":"y","value":"first"},"idempotent":false,"voids":true},"lacks_image":true}]');
INSERT INTO stored_rules.log VALUES (35, 3274265791449010867, 1798878654160941, 10, false, '[{"is":"image","epoch":7,"number":1,"before":{"value":null,"typed":false}}]');
INSERT INTO stored_rules.log VALUES (36, 498422223455220443, 1798878654164492, 10, false, '[{"is":"step","command":{"op":"begin"}}]');
INSERT INTO stored_rules.log VALUES (37, 498422223455220443, 1798878654168265, 10, false, '[{"is":"step","command":{"op":"call","epoch":8,"kind":"buffered","scopes":[["store","y"]],"tries":3},"tool":"stage","detail":{"args":{"name":"y","value":"gated"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":8,"gated":true}}]');
INSERT INTO stored_rules.log VALUES (38, 498422223455220443, 1798878654168970, 10, false, '[{"is":"step","command":{"op":"approve","epoch":8}}]');
INSERT INTO stored_rules.log VALUES (39, 3274265791449010867, 1798878654174632, 10, false, '[{"is":"step","command":{"op":"report","epoch":7,"number":1,"outcome":"done"},"detail":{"result":{"value":null,"typed":false}}}]');
INSERT INTO stored_rules.members VALUES (3274265791449010867, 'host 1', '00:00:00', '2000-01-01 00:00:00+00', 0);
INSERT INTO stored_rules.members VALUES (498422223455220443, 'host 1', '00:00:00', '2000-01-01 00:00:00+00', 0);
INSERT INTO stored_rules.resolutions VALUES (2, 'not done', '"the card is good again"', 1);
INSERT INTO stored_rules.run_keys VALUES ('"saved"', 1, '"first saved"', 832229301);
INSERT INTO stored_rules.run_keys VALUES ('"answered"', 2, '"first answered"', 1254687094);
INSERT INTO stored_rules.transactions VALUES (1, 'stuck', 1, NULL, '"saved"', 1, 1798878654.067339, 1798878654.0881395, 4084468084);
INSERT INTO stored_rules.transactions VALUES (2, 'stuck', 1, NULL, '"answered"', 1, 1798878654.077615, 1798878654.0881395, 3966026425);
ALTER TABLE ONLY stored_rules.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (epoch, number);
ALTER TABLE ONLY stored_rules.hitherto_version
    ADD CONSTRAINT hitherto_version_pkey PRIMARY KEY (version);
ALTER TABLE ONLY stored_rules.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY stored_rules.log
    ADD CONSTRAINT log_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY stored_rules.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY stored_rules.questions
    ADD CONSTRAINT questions_pkey PRIMARY KEY (run_digest, id);
ALTER TABLE ONLY stored_rules.resolutions
    ADD CONSTRAINT resolutions_pkey PRIMARY KEY (epoch, question);
ALTER TABLE ONLY stored_rules.run_keys
    ADD CONSTRAINT run_keys_pkey PRIMARY KEY (epoch);
ALTER TABLE ONLY stored_rules.run_keys
    ADD CONSTRAINT run_keys_run_key_excl EXCLUDE USING hash (run_key WITH =);
ALTER TABLE ONLY stored_rules.transactions
    ADD CONSTRAINT transactions_pkey PRIMARY KEY (epoch);
CREATE INDEX unsettled ON stored_rules.transactions USING btree (epoch) WHERE (phase <> ALL (ARRAY['committed'::text, 'aborted'::text]));
