-- Ends the leases of gateways that have not beaten since these counts. The lock, which every commit shares, makes
-- sure that none of their commits lands afterwards.
CREATE FUNCTION stowd.evict(ids bigint[], counts bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(0);
    DELETE FROM stowd.gateways WHERE (id, beats) IN (SELECT * FROM unnest(ids, counts));
END $$;

-- Returns why the gateway cannot join: 'foreign', 'home', 'claimed', 'company', or the name of a barrier.
-- NULL if it has joined.
CREATE FUNCTION stowd.join(
    store_id bytea, gateway bigint, data_folder bigint, locked_folder bigint, gateway_name text, gateway_version text,
    has_blobs boolean, wants_solitude boolean, may_take_home boolean, lease bigint, first_report bytea, passes text
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    store stowd.store;
BEGIN
    PERFORM pg_advisory_xact_lock(0);
    SELECT * INTO store FROM stowd.store;
    IF store.id IS DISTINCT FROM store_id THEN
        RETURN 'foreign';
    ELSIF store.barrier IS NOT NULL AND store.barrier IS DISTINCT FROM passes THEN
        RETURN store.barrier;
    ELSIF store.home <> data_folder AND NOT may_take_home THEN
        RETURN CASE WHEN store.barrier IS NULL THEN 'home' ELSE 'claimed' END;
    END IF;
    -- This process holds that folder's lock, so the last one to hold it has ended.
    DELETE FROM stowd.gateways WHERE folder = locked_folder;
    IF EXISTS (SELECT FROM stowd.gateways WHERE is_alone OR wants_solitude) THEN
        RETURN 'company';
    END IF;
    UPDATE stowd.store SET home = CASE WHEN has_blobs OR barrier IS NOT NULL THEN data_folder END;
    INSERT INTO stowd.gateways
        VALUES (gateway, locked_folder, gateway_name, gateway_version, wants_solitude, lease, first_report);
    RETURN NULL;
END $$;

-- Renews a gateway's lease if it has one, and makes it the leader if there is none. Returns all leases.
CREATE FUNCTION stowd.beat(gateway bigint, new_report bytea, may_lead boolean)
RETURNS TABLE (id bigint, name text, beats bigint, lease_milliseconds bigint, leads boolean) LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    UPDATE stowd.gateways SET beats = beats + 1, seen = now(), report = new_report WHERE id = gateway;
    IF may_lead AND NOT EXISTS (SELECT FROM stowd.gateways WHERE leads) AND pg_try_advisory_xact_lock(1937010551, 3) THEN
        UPDATE stowd.gateways SET leads = true WHERE id = gateway AND NOT EXISTS (SELECT FROM stowd.gateways WHERE leads);
    END IF;
    RETURN QUERY SELECT id, name, beats, lease_milliseconds, leads FROM stowd.gateways;
END $$;
