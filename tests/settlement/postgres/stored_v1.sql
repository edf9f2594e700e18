SET check_function_bodies = false;
CREATE SCHEMA stored_v1;
CREATE TABLE stored_v1.log (
    "position" bigint NOT NULL,
    member bigint NOT NULL,
    stamp bigint NOT NULL,
    marker bigint NOT NULL,
    confirmed boolean NOT NULL,
    entries text NOT NULL
);
CREATE FUNCTION stored_v1.append(author bigint, known bigint, known_stamp bigint, new_entries text, key text, evicted bigint) RETURNS SETOF stored_v1.log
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
CREATE FUNCTION stored_v1.checkpoint(known bigint, known_stamp bigint, state text, epochs bigint, changes json, keep bigint) RETURNS bigint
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
CREATE TABLE stored_v1.calls (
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
CREATE TABLE stored_v1.hitherto_version (
    version integer NOT NULL
);
CREATE TABLE stored_v1.ledger (
    id text NOT NULL,
    openings bigint NOT NULL,
    next_epoch bigint NOT NULL,
    pruned bigint NOT NULL,
    marker bigint NOT NULL,
    snapshot text NOT NULL
);
CREATE TABLE stored_v1.members (
    id bigint NOT NULL,
    process text NOT NULL,
    lease interval NOT NULL,
    expires timestamp with time zone NOT NULL,
    "position" bigint NOT NULL
);
CREATE TABLE stored_v1.questions (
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
CREATE TABLE stored_v1.resolutions (
    epoch bigint NOT NULL,
    answer text NOT NULL,
    note text NOT NULL,
    question integer NOT NULL
);
CREATE TABLE stored_v1.run_keys (
    run_key text NOT NULL,
    epoch bigint NOT NULL,
    result text NOT NULL,
    checksum bigint NOT NULL
);
CREATE TABLE stored_v1.transactions (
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
INSERT INTO stored_v1.calls VALUES (1, 1, 'send', 'irreversible', 'done', '[["mail","first"]]', 5, 6, '{"args":{"to":"first"},"idempotent":false,"voids":true}', 1338603927);
INSERT INTO stored_v1.calls VALUES (2, 1, 'send', 'irreversible', 'started', '[["mail","ann"]]', 11, NULL, '{"args":{"to":"ann"},"idempotent":false,"voids":true,"error":"TimeoutError: lost","doubt":true}', 2815900208);
INSERT INTO stored_v1.calls VALUES (2, 2, 'send', 'irreversible', 'queued', '[["mail","bob"]]', NULL, NULL, '{"args":{"to":"bob"},"idempotent":false,"voids":true}', 133539233);
INSERT INTO stored_v1.hitherto_version VALUES (1);
INSERT INTO stored_v1.ledger VALUES ('2fea94d834be4a92b718b807b26efc8e', 0, 4, 0, 9, '{"position":9,"next_epoch":4,"crashed":false,"bound":[["done",2],["stuck",5]],"heard":[[867017159778457592,9]],"reliances":[],"transactions":[{"epoch":2,"owner":null,"began_at":1798212952.874749,"result":"2","size":548,"phase":"stuck","recorded":"stuck","key":"stuck","reason":null,"flags":["committed"],"declared":[],"footprint":[[["#run","stuck"],true],[["mail","ann"],true],[["mail","bob"],true]],"optimistic":[],"group":[],"blockers":[],"calls":[{"kept":{"tool":"send","detail":{"args":{"to":"ann"},"idempotent":false,"voids":true,"error":"TimeoutError: lost","doubt":true},"began":11,"ended":12,"given":5},"job":null,"call":{"op":"call","epoch":2,"kind":"irreversible","scopes":[["mail","ann"]],"tries":3},"state":"started","recorded":"started","needs":[["mail","ann"]],"unwanted":false,"doubt":true,"looked_up":false,"failures":1},{"kept":{"tool":"send","detail":{"args":{"to":"bob"},"idempotent":false,"voids":true}},"job":null,"call":{"op":"call","epoch":2,"kind":"irreversible","scopes":[["mail","bob"]],"tries":3},"state":"queued","recorded":"queued","needs":[["mail","bob"]],"unwanted":false,"doubt":false,"looked_up":false,"failures":0}],"changed":[],"unfinished":[],"queue":[2,1],"standing":[]},{"epoch":3,"owner":867017159778457592,"began_at":1798212952.90213,"result":null,"size":367,"phase":"open","recorded":null,"key":null,"reason":null,"flags":[],"declared":[[["store"],true]],"footprint":[[["mail","never"],true],[["store","a"],false]],"optimistic":[],"group":[],"blockers":[],"calls":[{"kept":{"tool":"get","detail":{},"began":17,"ended":18,"given":8},"job":null,"call":{"op":"call","epoch":3,"kind":"read","scopes":[["store","a"]]},"state":"done","recorded":null,"needs":[["store","a"]],"unwanted":false,"doubt":false,"looked_up":false,"failures":0},{"kept":{"tool":"send","detail":{"args":{"to":"never"},"idempotent":false,"voids":true}},"job":null,"call":{"op":"call","epoch":3,"kind":"irreversible","scopes":[["mail","never"]],"tries":3},"state":"queued","recorded":null,"needs":[["mail","never"]],"unwanted":false,"doubt":false,"looked_up":false,"failures":0}],"changed":[1,1,1,2],"unfinished":[],"queue":[2],"standing":[]}]}');
INSERT INTO stored_v1.log VALUES (0, 0, 1798212952681276, 0, false, '[{"is":"heed"}]');
INSERT INTO stored_v1.log VALUES (1, 867017159778457592, 1798212952856500, 0, false, '[{"is":"step","command":{"op":"begin","key":"done"}}]');
INSERT INTO stored_v1.log VALUES (2, 867017159778457592, 1798212952867252, 0, false, '[{"is":"step","command":{"op":"call","epoch":1,"kind":"irreversible","scopes":[["mail","first"]],"tries":3},"tool":"send","detail":{"args":{"to":"first"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":1},"result":"{\"n\": 1}"}]');
INSERT INTO stored_v1.log VALUES (3, 867017159778457592, 1798212952873136, 0, false, '[{"is":"step","command":{"op":"report","epoch":1,"number":1,"outcome":"done"}}]');
INSERT INTO stored_v1.log VALUES (4, 867017159778457592, 1798212952874749, 0, false, '[{"is":"step","command":{"op":"begin","key":"stuck"}}]');
INSERT INTO stored_v1.log VALUES (5, 867017159778457592, 1798212952893168, 0, false, '[{"is":"step","command":{"op":"call","epoch":2,"kind":"irreversible","scopes":[["mail","ann"]],"tries":3},"tool":"send","detail":{"args":{"to":"ann"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"call","epoch":2,"kind":"irreversible","scopes":[["mail","bob"]],"tries":3},"tool":"send","detail":{"args":{"to":"bob"},"idempotent":false,"voids":true}},{"is":"step","command":{"op":"seal","epoch":2},"result":"2"}]');
INSERT INTO stored_v1.log VALUES (6, 867017159778457592, 1798212952894843, 0, false, '[{"is":"step","command":{"op":"report","epoch":2,"number":1,"outcome":"unknown"},"detail":{"error":"TimeoutError: lost"}}]');
INSERT INTO stored_v1.log VALUES (7, 867017159778457592, 1798212952902130, 0, false, '[{"is":"step","command":{"op":"begin","writes":[["store"]]}}]');
INSERT INTO stored_v1.log VALUES (8, 867017159778457592, 1798212952903732, 0, false, '[{"is":"step","command":{"op":"call","epoch":3,"kind":"read","scopes":[["store","a"]]},"tool":"get"}]');
INSERT INTO stored_v1.log VALUES (9, 867017159778457592, 1798212952911121, 0, false, '[{"is":"step","command":{"op":"report","epoch":3,"number":1,"outcome":"done"}},{"is":"step","command":{"op":"call","epoch":3,"kind":"irreversible","scopes":[["mail","never"]],"tries":3},"tool":"send","detail":{"args":{"to":"never"},"idempotent":false,"voids":true}}]');
INSERT INTO stored_v1.log VALUES (10, 867017159778457592, 1798212952937751, 9, false, '[{"is":"step","command":{"op":"call","epoch":3,"kind":"reversible","scopes":[["store","a"]],"tries":3},"tool":"put","detail":{"args":{"name":"a","value":"new"},"idempotent":false,"voids":true},"lacks_image":true}]');
INSERT INTO stored_v1.log VALUES (11, 867017159778457592, 1798212952940819, 9, false, '[{"is":"image","epoch":3,"number":3,"before":{"value":"old","typed":false}}]');
INSERT INTO stored_v1.log VALUES (12, 867017159778457592, 1798212952949701, 9, false, '[{"is":"step","command":{"op":"report","epoch":3,"number":3,"outcome":"done"},"detail":{"result":{"value":null,"typed":false}}}]');
INSERT INTO stored_v1.members VALUES (867017159778457592, 'host 1', '00:00:00', '2000-01-01 00:00:00+00', 0);
INSERT INTO stored_v1.run_keys VALUES ('"done"', 1, '{"n": 1}', 4182999831);
INSERT INTO stored_v1.run_keys VALUES ('"stuck"', 2, '2', 3666765686);
INSERT INTO stored_v1.transactions VALUES (1, 'committed', 1, NULL, '"done"', 1, 1798212952.8565, 1798212952.9124668, 741245294);
INSERT INTO stored_v1.transactions VALUES (2, 'stuck', 1, NULL, '"stuck"', 2, 1798212952.874749, 1798212952.9124668, 3531195280);
ALTER TABLE ONLY stored_v1.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (epoch, number);
ALTER TABLE ONLY stored_v1.hitherto_version
    ADD CONSTRAINT hitherto_version_pkey PRIMARY KEY (version);
ALTER TABLE ONLY stored_v1.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY stored_v1.log
    ADD CONSTRAINT log_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY stored_v1.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY stored_v1.questions
    ADD CONSTRAINT questions_pkey PRIMARY KEY (run_digest, id);
ALTER TABLE ONLY stored_v1.resolutions
    ADD CONSTRAINT resolutions_pkey PRIMARY KEY (epoch, question);
ALTER TABLE ONLY stored_v1.run_keys
    ADD CONSTRAINT run_keys_pkey PRIMARY KEY (epoch);
ALTER TABLE ONLY stored_v1.run_keys
    ADD CONSTRAINT run_keys_run_key_excl EXCLUDE USING hash (run_key WITH =);
ALTER TABLE ONLY stored_v1.transactions
    ADD CONSTRAINT transactions_pkey PRIMARY KEY (epoch);
CREATE INDEX unsettled ON stored_v1.transactions USING btree (epoch) WHERE (phase <> ALL (ARRAY['committed'::text, 'aborted'::text]));
