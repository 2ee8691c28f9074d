-- Format 1. Each operation is one function, so it is one round trip and one transaction, and a
-- frozen client never holds a lock. Locks are taken in one order: the run's row, then its messages.
-- Payloads are text, since jsonb cannot hold \u0000. The rest of the schema is in additions.sql.

CREATE TABLE supervisor_format (version int NOT NULL);
INSERT INTO supervisor_format VALUES (1);

CREATE TABLE supervisor_runs (
    id text PRIMARY KEY, agent text NOT NULL, task text NOT NULL, status text NOT NULL,
    conversation text, started float8 NOT NULL, updated float8 NOT NULL,
    -- The text to search. The client lowers its case, since the database's locale may not do so.
    words text NOT NULL,
    summary text NOT NULL DEFAULT '{}', seq int NOT NULL DEFAULT 1, signals int NOT NULL DEFAULT 0
) WITH (fillfactor = 70);
CREATE INDEX ON supervisor_runs (started);
CREATE INDEX ON supervisor_runs (status, started);
CREATE INDEX ON supervisor_runs (conversation) WHERE conversation IS NOT NULL;

CREATE TABLE supervisor_events (
    run text NOT NULL, path text NOT NULL, kind text NOT NULL, data text NOT NULL,
    at float8 NOT NULL, seq int NOT NULL, PRIMARY KEY (run, seq), UNIQUE (run, kind, path)
);
CREATE UNIQUE INDEX ON supervisor_events (path) WHERE kind = 'intent';

-- A message is also the lease on its path, and is deleted once it is handled. The path of a whole
-- run is ''. `due` is when it may be claimed: when it was sent, or when its lease runs out.
CREATE TABLE supervisor_messages (
    run text NOT NULL, path text NOT NULL,
    -- This is null while the run is executed by the program that started it, and not by workers.
    agent text,
    body text NOT NULL DEFAULT '{}', token text, due timestamptz NOT NULL DEFAULT now(),
    tries int NOT NULL DEFAULT 0, progress int NOT NULL DEFAULT 0,
    recalled bool NOT NULL DEFAULT false, reply text, PRIMARY KEY (run, path)
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);
CREATE INDEX ON supervisor_messages (agent, due);

CREATE TABLE supervisor_workers (
    name text PRIMARY KEY, agents text NOT NULL, busy int NOT NULL,
    seen timestamptz NOT NULL, until timestamptz NOT NULL
);

-- Lets this transaction commit without waiting for the disk. It is for writes that a crash of the
-- server may lose without harm, since they are then made again.
CREATE FUNCTION supervisor_hurry() RETURNS text LANGUAGE sql AS
$$ SELECT set_config('synchronous_commit', 'off', true) $$;

-- Whether a message's lease is live. A program that executes its own run must also still hold its
-- advisory lock, which is freed when its connection ends.
CREATE FUNCTION supervisor_is_held(m supervisor_messages) RETURNS bool LANGUAGE sql AS $$
    SELECT m.token IS NOT NULL AND m.due > now() AND (m.agent IS NOT NULL OR EXISTS (
        SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
            AND (classid::int8 << 32 | objid::int8)::text = split_part(m.token, '.', 1)))
$$;

-- Queues a whole run for the workers, unless it is done or cancelled. A live lease is left alone.
CREATE FUNCTION supervisor_enqueue(p_run text, p_body text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE top text;
BEGIN
    UPDATE supervisor_runs SET status = 'running'
        WHERE id = p_run AND status NOT IN ('done', 'cancelled') RETURNING agent INTO top;
    IF NOT FOUND THEN RETURN; END IF;
    INSERT INTO supervisor_messages AS m (run, path, agent, body) VALUES (p_run, '', top, p_body)
        ON CONFLICT (run, path) DO UPDATE
        SET agent = top, token = NULL, due = now(),
            body = CASE p_body WHEN '{}' THEN m.body ELSE p_body END
        WHERE NOT supervisor_is_held(m);
    PERFORM pg_notify('supervisor', 'work ' || top);
END $$;

-- Adds a run with its first event, and returns false if the id is taken.
CREATE FUNCTION supervisor_create(
    p_run text, p_agent text, p_task text, p_conversation text, p_data text, p_at float8,
    p_remote bool, p_words text
) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO supervisor_runs
        VALUES (p_run, p_agent, p_task, 'running', p_conversation, p_at, p_at, p_words)
        ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RETURN false; END IF;
    INSERT INTO supervisor_events VALUES (p_run, '', 'started', p_data, p_at, 1);
    IF p_remote THEN PERFORM supervisor_enqueue(p_run, '{}'); END IF;
    RETURN true;
END $$;

-- Takes the lease on a whole run for the calling program, and returns whether it got it.
CREATE FUNCTION supervisor_acquire(p_run text, p_token text, p_lease float8)
RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM supervisor_runs WHERE id = p_run FOR UPDATE;
    IF NOT FOUND THEN RETURN false; END IF;
    INSERT INTO supervisor_messages AS m (run, path, token, due)
        VALUES (p_run, '', p_token, now() + p_lease * interval '1s')
        ON CONFLICT (run, path) DO UPDATE SET agent = NULL, token = p_token, due = excluded.due
        WHERE m.token = p_token OR NOT supervisor_is_held(m);
    IF NOT FOUND THEN RETURN false; END IF;
    UPDATE supervisor_runs SET status = 'running' WHERE id = p_run;
    RETURN true;
END $$;

-- Whether the token still holds the lease. This is the fence against a stale holder: it locks the
-- message's row, so no claim can take the lease over before the transaction ends.
CREATE FUNCTION supervisor_holds(p_run text, p_path text, p_token text)
RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM supervisor_messages WHERE run = p_run AND path = p_path AND token = p_token
        FOR KEY SHARE;
    RETURN FOUND;
END $$;

-- Stops a run, and returns the number of its `stopped` event. Returns 0 if the caller has not read
-- every signal, and null if the lease is stale.
CREATE FUNCTION supervisor_stop(
    p_run text, p_token text, p_path text, p_data text, p_at float8,
    p_status text, p_summary text, p_signals int
) RETURNS int LANGUAGE plpgsql AS $$
DECLARE heard int; number int;
BEGIN
    SELECT signals INTO heard FROM supervisor_runs WHERE id = p_run FOR UPDATE;
    IF NOT supervisor_holds(p_run, '', p_token) THEN
        -- This call may be the retry of one that succeeded, in which case its event is there.
        RETURN (SELECT seq FROM supervisor_events
            WHERE run = p_run AND kind = 'stopped' AND path = p_path AND at = p_at);
    END IF;
    IF heard <> p_signals THEN RETURN 0; END IF;
    SELECT o_seq INTO number FROM supervisor_append(p_run, p_path, 'stopped', p_data, p_at, '', NULL);
    UPDATE supervisor_runs SET status = p_status, summary = p_summary, updated = p_at WHERE id = p_run;
    DELETE FROM supervisor_messages WHERE run = p_run;
    PERFORM pg_notify('supervisor', 'stopped ' || p_run);
    RETURN number;
END $$;

-- Gives up a lease. A worker's message goes back in the queue, and this try is not counted.
CREATE FUNCTION supervisor_release(p_run text, p_path text, p_token text, p_status text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE addressee text;
BEGIN
    PERFORM FROM supervisor_runs WHERE id = p_run FOR UPDATE;
    UPDATE supervisor_messages SET token = NULL, due = now(), tries = greatest(tries - 1, 0)
        WHERE run = p_run AND path = p_path AND token = p_token
            AND agent IS NOT NULL AND NOT recalled AND p_status = 'running'
        RETURNING agent INTO addressee;
    IF FOUND THEN PERFORM pg_notify('supervisor', 'work ' || addressee); RETURN; END IF;
    DELETE FROM supervisor_messages WHERE run = p_run AND path = p_path AND token = p_token;
    IF FOUND AND p_path = '' THEN UPDATE supervisor_runs SET status = p_status WHERE id = p_run; END IF;
    PERFORM pg_notify('supervisor', 'released ' || p_run);
END $$;

-- Leases due messages to a worker. `p_free` maps agents to free slots, and a draining worker passes
-- in `p_runs` the only runs that it will still serve. After a restart of the server, holders get
-- one lease's time to renew before they lose anything.
CREATE FUNCTION supervisor_claim(p_free json, p_token text, p_lease float8, p_runs jsonb)
RETURNS TABLE (o_run text, o_path text, o_agent text, o_body text, o_token text, o_again bool)
LANGUAGE plpgsql AS $$
DECLARE slot record; lease interval := p_lease * interval '1s';
BEGIN
    PERFORM supervisor_hurry();
    FOR slot IN SELECT * FROM json_each_text(p_free) LOOP
        RETURN QUERY WITH ready AS MATERIALIZED (
            SELECT run, path, tries FROM supervisor_messages
            WHERE agent = slot.key AND due <= now() AND NOT recalled
                AND (token IS NULL OR now() > pg_postmaster_start_time() + lease)
                AND (p_runs IS NULL OR p_runs ? run)
            ORDER BY due LIMIT slot.value::int FOR UPDATE SKIP LOCKED)
        UPDATE supervisor_messages m
            SET token = p_token || '.' || md5(m.run || '/' || m.path)::char(12),
                due = now() + lease, tries = greatest(m.tries, 1)
            FROM ready WHERE m.run = ready.run AND m.path = ready.path
            RETURNING m.run, m.path, m.agent, m.body, m.token, ready.tries > 0;
    END LOOP;
END $$;

-- Queues a dispatch, and returns false if the sender's lease is stale. Sending again is harmless: a
-- message that is queued or being served is left alone, and one that was answered is queued anew.
CREATE FUNCTION supervisor_send(
    p_run text, p_held text, p_token text, p_path text, p_agent text, p_body text
) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    PERFORM supervisor_hurry();
    IF NOT supervisor_holds(p_run, p_held, p_token) THEN RETURN false; END IF;
    INSERT INTO supervisor_messages AS m (run, path, agent, body) VALUES (p_run, p_path, p_agent, p_body)
        ON CONFLICT (run, path) DO UPDATE
        SET body = p_body, reply = NULL, recalled = false, token = NULL, due = now()
        WHERE m.reply IS NOT NULL OR (m.recalled AND NOT supervisor_is_held(m));
    PERFORM pg_notify('supervisor', 'work ' || p_agent);
    RETURN true;
END $$;

-- Ends a dispatch. A final report is in the journal, so it has no reply and its message is deleted.
-- Any other reply waits here for the sender. A message that was refused keeps its tries, since a
-- sender that restarts will send it again.
CREATE FUNCTION supervisor_report(
    p_run text, p_path text, p_token text, p_reply text, p_refused bool, p_key text
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM supervisor_hurry();
    IF p_reply IS NULL THEN
        DELETE FROM supervisor_messages WHERE run = p_run AND path = p_path AND token = p_token;
    ELSE
        UPDATE supervisor_messages SET reply = p_reply, token = NULL, due = 'infinity',
                tries = CASE WHEN p_refused THEN tries ELSE 0 END
            WHERE run = p_run AND path = p_path AND token = p_token;
    END IF;
    PERFORM pg_notify('supervisor', 'report ' || p_key);
END $$;

-- Withdraws a run's dispatches, and counts those that are still being served.
CREATE FUNCTION supervisor_recall(p_run text, p_token text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE serving int;
BEGIN
    IF NOT supervisor_holds(p_run, '', p_token) THEN RETURN 0; END IF;
    DELETE FROM supervisor_messages m WHERE run = p_run AND path <> '' AND NOT supervisor_is_held(m);
    UPDATE supervisor_messages SET recalled = true WHERE run = p_run AND path <> '';
    GET DIAGNOSTICS serving = ROW_COUNT;
    IF serving > 0 THEN PERFORM pg_notify('supervisor', 'cancel ' || p_run); END IF;
    RETURN serving;
END $$;

-- Deletes the listed runs that are unchanged and neither queued nor held, and returns their ids.
CREATE FUNCTION supervisor_delete(p_runs json) RETURNS SETOF text LANGUAGE sql AS $$
    WITH gone AS (
        DELETE FROM supervisor_runs r USING json_array_elements(p_runs) listed
        WHERE r.id = listed->>0 AND r.updated = (listed->>1)::float8
        AND r.status = replace(listed->>2, 'interrupted', 'running') AND NOT EXISTS (
            SELECT FROM supervisor_messages m
            WHERE m.run = r.id AND m.path = '' AND (m.agent IS NOT NULL OR supervisor_is_held(m)))
        RETURNING r.id
    ), events AS (DELETE FROM supervisor_events WHERE run IN (SELECT id FROM gone)
    ), messages AS (DELETE FROM supervisor_messages WHERE run IN (SELECT id FROM gone))
    SELECT id FROM gone
$$;
