CREATE FUNCTION stowd.number(value bytea) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN ('x' || encode(value, 'hex'))::bit(64)::bigint;

CREATE FUNCTION stowd.counter(wanted bytea) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT stowd.number(value) FROM stowd.rows WHERE key = wanted), 0)
        + coalesce((SELECT sum(amount) FROM stowd.deltas WHERE key = wanted), 0);
END $$;

-- Answers several reads. It is STABLE, so they all see one snapshot.
--
-- | kind | Read | number |
-- | g | The row `start` | |
-- | f | The row that is linked from the first row of an earlier answer | That answer, from 1 |
-- | c | The counter `start` | |
-- | C | The counters from `start` to before `stop` | |
-- | s | The rows from `start` to before `stop`; with a delimiter, the first of each common prefix | The limit |
CREATE FUNCTION stowd.read(
    kinds "char"[], starts bytea[], stops bytea[], numbers bigint[], offsets integer[], delimiters bytea[]
) RETURNS TABLE (answer integer, key bytea, revision bigint, link bytea, value bytea) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    ask record;
    links bytea[] := array_fill(NULL::bytea, ARRAY[cardinality(kinds)]);
    place bytea;
    prefix bytea;
    found_at integer;
    remaining bigint;
BEGIN
    answer := 0;
    FOR ask IN
        SELECT * FROM unnest(kinds, starts, stops, numbers, offsets, delimiters)
            AS a (kind, start, stop, number, skip, delimiter)
    LOOP
        answer := answer + 1;
        IF ask.kind = 'g' OR ask.kind = 'f' THEN
            place := CASE WHEN ask.kind = 'g' THEN ask.start ELSE links[ask.number] END;
            CONTINUE WHEN place IS NULL;
            SELECT r.key, r.revision, r.link, r.value INTO key, revision, link, value
                FROM stowd.rows r WHERE r.key = place;
            IF FOUND THEN
                links[answer] := link;
                RETURN NEXT;
            END IF;
        ELSIF ask.kind = 'c' THEN
            RETURN QUERY SELECT answer, ask.start, 0::bigint, NULL::bytea, int8send(total)
                FROM stowd.counter(ask.start) total WHERE total <> 0;
        ELSIF ask.kind = 'C' THEN
            RETURN QUERY SELECT answer, named.key, 0::bigint, NULL::bytea, int8send(total)
                FROM (
                    SELECT r.key FROM stowd.rows r WHERE r.key >= ask.start AND r.key < ask.stop
                    UNION SELECT d.key FROM stowd.deltas d WHERE d.key >= ask.start AND d.key < ask.stop
                ) named, stowd.counter(named.key) total
                WHERE total <> 0 ORDER BY named.key;
        ELSE
            IF answer = ANY (numbers) THEN
                links[answer] := (SELECT r.link FROM stowd.rows r WHERE r.key >= ask.start AND r.key < ask.stop
                    ORDER BY r.key LIMIT least(ask.number, 1));
            END IF;
            IF ask.delimiter IS NULL THEN
                RETURN QUERY SELECT answer, r.key, r.revision, r.link, r.value
                    FROM stowd.rows r WHERE r.key >= ask.start AND r.key < ask.stop ORDER BY r.key LIMIT ask.number;
                CONTINUE;
            END IF;
            place := ask.start;
            remaining := ask.number;
            <<seek>> WHILE remaining > 0 LOOP
                FOR key, revision, link, value IN SELECT r.key, r.revision, r.link, r.value
                    FROM stowd.rows r WHERE r.key >= place AND r.key < ask.stop ORDER BY r.key LIMIT remaining
                LOOP
                    RETURN NEXT;
                    remaining := remaining - 1;
                    -- The delimiter counts only before the next zero byte.
                    prefix := substr(key, ask.skip + 1) || '\x00'::bytea;
                    found_at := position(ask.delimiter IN substr(prefix, 1, position('\x00'::bytea IN prefix) - 1));
                    IF found_at > 0 THEN
                        prefix := rtrim(substr(key, 1, ask.skip + found_at - 1 + length(ask.delimiter)), '\xff'::bytea);
                        place := set_byte(prefix, length(prefix) - 1, get_byte(prefix, length(prefix) - 1) + 1);
                        CONTINUE seek;
                    END IF;
                END LOOP;
                EXIT;
            END LOOP;
        END IF;
    END LOOP;
END $$;

-- The entries that follow `after`, or `log_trimmed` if that is later.
CREATE FUNCTION stowd.read_log(after bigint, most bigint, OUT trimmed bigint, OUT head bigint, OUT page bytea[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    run record;
BEGIN
    SELECT log_trimmed, log_head INTO trimmed, head FROM stowd.store;
    after := greatest(after, trimmed);
    page := ARRAY(
        SELECT e.entry
        FROM (SELECT * FROM stowd.log WHERE last > after AND last <= after + most) g,
            unnest(g.entries) WITH ORDINALITY e (entry, place)
        WHERE g.last - cardinality(g.entries) + e.place > after ORDER BY g.last, e.place
    );
    after := after + cardinality(page);
    -- The group in which the page ends.
    FOR run IN SELECT * FROM stowd.log WHERE last > after AND cardinality(page) < most ORDER BY last LIMIT 1 LOOP
        page := page || (run.entries[(cardinality(run.entries) - (run.last - after) + 1)::integer:])
            [:(most - cardinality(page))::integer];
    END LOOP;
END $$;
