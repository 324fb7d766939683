-- The index on PostgreSQL. A file here never changes once it is released; a later one amends it.

CREATE TABLE stowd.store (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    id bytea NOT NULL,
    format integer NOT NULL,
    epoch bigint NOT NULL,
    log_head bigint NOT NULL DEFAULT 0,
    log_trimmed bigint NOT NULL DEFAULT 0,
    -- The data folder that holds blobs, if one does. No other can serve the store.
    home bigint,
    -- Set by `stowd migrate`: 'moving in' or 'moved out'. No gateway joins then.
    barrier text
);

CREATE TABLE stowd.rows (
    key bytea PRIMARY KEY,
    revision bigint NOT NULL,
    link bytea,
    value bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- A group takes one number, and its batches those that follow it.
CREATE SEQUENCE stowd.revisions INCREMENT 1024 START 1024;

-- Additions to counters, which take no lock. A counter is its row of 8 bytes plus these.
CREATE TABLE stowd.deltas (
    key bytea NOT NULL,
    amount bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
CREATE INDEX ON stowd.deltas (key);

-- Log entries that have no position yet. Ids are drawn under the batch's locks, so those of one key are in order.
CREATE TABLE stowd.pending (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entries bytea[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);

CREATE TABLE stowd.log (
    -- The position of the last entry.
    last bigint PRIMARY KEY,
    entries bytea[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- Compressing would cost every write more than it saves.
ALTER TABLE stowd.rows ALTER value SET STORAGE EXTERNAL;
ALTER TABLE stowd.pending ALTER entries SET STORAGE EXTERNAL;
ALTER TABLE stowd.log ALTER entries SET STORAGE EXTERNAL;

-- A lane sends one group at a time. The outcome of its last one is kept, for when the reply is lost.
CREATE TABLE stowd.lanes (
    id bigint PRIMARY KEY,
    serial bigint NOT NULL,
    revision bigint NOT NULL,
    refused integer[] NOT NULL,
    used timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 10);

-- A gateway's lease. Once its row is gone it commits nothing, until it joins again under a new id.
CREATE TABLE stowd.gateways (
    id bigint PRIMARY KEY,
    folder bigint NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    is_alone boolean NOT NULL,
    lease_milliseconds bigint NOT NULL,
    report bytea NOT NULL,
    leads boolean NOT NULL DEFAULT false,
    beats bigint NOT NULL DEFAULT 0,
    joined timestamptz NOT NULL DEFAULT now(),
    seen timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 10);
CREATE UNIQUE INDEX ON stowd.gateways (leads) WHERE leads;
