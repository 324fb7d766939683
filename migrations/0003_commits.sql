-- Commits a group of batches, none of which writes what another touches. Batches are numbered from 0.
--
-- It returns the group's revision and the batches whose checks failed, or no revision if the gateway has lost its
-- lease. Sent again, a group is not applied twice: it gets the first answer.
--
-- | kind | Check |
-- | r | The row has the revision `number` |
-- | a | There is no such row |
-- | e | There is no row from the key to before `stop` |
-- | c | The counter is at most `number` |
CREATE FUNCTION stowd.commit(
    gateway bigint, lane bigint, group_serial bigint, locks bigint[], are_exclusive boolean[],
    check_batches integer[], check_kinds "char"[], check_keys bytea[], check_stops bytea[], check_numbers bigint[],
    -- A write with no value is a deletion.
    write_batches integer[], write_keys bytea[], write_links bytea[], write_values bytea[],
    add_batches integer[], add_keys bytea[], add_amounts bigint[],
    log_batches integer[], log_entries bytea[],
    OUT group_revision bigint, OUT group_refused integer[]
) LANGUAGE plpgsql AS $$
DECLARE
    last_serial bigint;
    deleted bytea[];
BEGIN
    -- They come sorted, so no two groups wait for each other. Each later statement sees what they waited for.
    PERFORM CASE WHEN l.is_exclusive THEN pg_advisory_xact_lock(l.id) ELSE pg_advisory_xact_lock_shared(l.id) END
        FROM unnest(locks, are_exclusive) l (id, is_exclusive);

    last_serial := (SELECT serial FROM stowd.lanes WHERE id = lane);
    IF last_serial = group_serial THEN
        -- A write, so that the answer waits for the standbys, which the first one may not have reached.
        UPDATE stowd.lanes SET used = now() WHERE id = lane
            RETURNING revision, refused INTO group_revision, group_refused;
        RETURN;
    ELSIF last_serial > group_serial OR NOT EXISTS (SELECT FROM stowd.gateways WHERE id = gateway) THEN
        RETURN;
    END IF;

    group_revision := nextval('stowd.revisions');
    group_refused := ARRAY(
        SELECT c.batch
        FROM unnest(check_batches, check_kinds, check_keys, check_stops, check_numbers) c (batch, kind, key, stop, number)
        WHERE CASE c.kind
            WHEN 'r' THEN c.number IS DISTINCT FROM (SELECT revision FROM stowd.rows WHERE key = c.key)
            WHEN 'a' THEN (SELECT true FROM stowd.rows WHERE key = c.key)
            WHEN 'e' THEN (SELECT true FROM stowd.rows WHERE key >= c.key AND key < c.stop ORDER BY key LIMIT 1)
            ELSE stowd.counter(c.key) > c.number
        END
    );

    IF array_position(write_values, NULL) IS NOT NULL THEN
        deleted := ARRAY(
            SELECT w.key FROM unnest(write_batches, write_keys, write_values) w (batch, key, value)
            WHERE w.value IS NULL AND w.batch <> ALL (group_refused)
        );
        DELETE FROM stowd.deltas WHERE key = ANY (deleted);
        DELETE FROM stowd.rows WHERE key = ANY (deleted);
    END IF;
    INSERT INTO stowd.rows
        SELECT w.key, group_revision + w.batch, w.link, w.value
        FROM unnest(write_batches, write_keys, write_links, write_values) w (batch, key, link, value)
        WHERE w.value IS NOT NULL AND w.batch <> ALL (group_refused)
        ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, link = excluded.link, value = excluded.value;
    INSERT INTO stowd.deltas
        SELECT a.key, sum(a.amount) FROM unnest(add_batches, add_keys, add_amounts) a (batch, key, amount)
        WHERE a.batch <> ALL (group_refused) GROUP BY a.key HAVING sum(a.amount) <> 0;
    INSERT INTO stowd.pending (entries)
        SELECT array_agg(e.entry ORDER BY e.place)
        FROM unnest(log_batches, log_entries) WITH ORDINALITY e (batch, entry, place)
        WHERE e.batch <> ALL (group_refused) HAVING count(*) > 0;
    INSERT INTO stowd.lanes VALUES (lane, group_serial, group_revision, group_refused)
        ON CONFLICT (id) DO UPDATE
        SET serial = excluded.serial, revision = excluded.revision, refused = excluded.refused, used = now();
END $$;

-- Gives every committed entry its position. Any gateway may call it: the lock on the store's row makes them take turns.
CREATE FUNCTION stowd.advance_log(OUT trimmed bigint, OUT head bigint) LANGUAGE plpgsql AS $$
DECLARE
    first bigint := (SELECT min(id) FROM stowd.pending);
BEGIN
    IF first IS NOT NULL THEN
        SELECT log_head INTO head FROM stowd.store FOR UPDATE;
        -- Not from `first`: an entry with a lower id may have been committed since.
        WITH taken AS (DELETE FROM stowd.pending WHERE id > 0 RETURNING *),
        numbered AS (
            INSERT INTO stowd.log SELECT head + sum(cardinality(entries)) OVER (ORDER BY id), entries FROM taken
            RETURNING last
        )
        UPDATE stowd.store SET log_head = (SELECT max(last) FROM numbered) WHERE EXISTS (SELECT FROM numbered);
    END IF;
    SELECT log_trimmed, log_head INTO trimmed, head FROM stowd.store;
END $$;

-- Folds additions into their counters, and removes what nothing reads any more.
CREATE FUNCTION stowd.tidy() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    emptied bytea[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(1937010551, 2) THEN
        RETURN;
    END IF;
    WITH taken AS (
        DELETE FROM stowd.deltas
        WHERE ctid = ANY (ARRAY(SELECT ctid FROM stowd.deltas ORDER BY key LIMIT 100000 FOR UPDATE SKIP LOCKED))
        RETURNING *
    ), folded AS (
        INSERT INTO stowd.rows AS r SELECT key, 0, NULL, int8send(sum(amount)::bigint) FROM taken GROUP BY key
        ON CONFLICT (key) DO UPDATE
        SET revision = 0, value = int8send(stowd.number(r.value) + stowd.number(excluded.value))
        RETURNING key, value
    )
    SELECT array_agg(key) INTO emptied FROM folded WHERE value = int8send(0);
    DELETE FROM stowd.rows WHERE key = ANY (emptied);
    DELETE FROM stowd.log WHERE last = ANY (ARRAY(
        SELECT last FROM stowd.log WHERE last <= (SELECT log_trimmed FROM stowd.store) ORDER BY last LIMIT 20000
    ));
    DELETE FROM stowd.lanes WHERE used < now() - interval '1 day';
END $$;
