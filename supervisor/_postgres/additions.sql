-- This is run after schema.sql, and on any database of format 1 that lacks `supervisor_wake`. It
-- changes no stored row, and programs that are already connected keep working.

-- Returns no row if the lease is stale or the run is gone. Returns a row with null data if this
-- event was stored, and otherwise the earlier event that stands in its place.
CREATE OR REPLACE FUNCTION supervisor_append(
    p_run text, p_path text, p_kind text, p_data text, p_at float8, p_held text, p_token text
) RETURNS TABLE (o_run text, o_data text, o_at float8, o_seq int) LANGUAGE plpgsql AS $$
DECLARE next int; was text; is_signal bool := p_kind IN ('decision', 'cancel', 'signal');
BEGIN
    UPDATE supervisor_runs SET seq = seq + 1 WHERE id = p_run RETURNING seq, status INTO next, was;
    IF NOT FOUND OR (p_token IS NOT NULL AND NOT supervisor_holds(p_run, p_held, p_token)) THEN
        RETURN;
    END IF;
    INSERT INTO supervisor_events VALUES (p_run, p_path, p_kind, p_data, p_at, next)
        ON CONFLICT DO NOTHING;
    IF FOUND THEN
        IF is_signal THEN
            UPDATE supervisor_runs SET signals = signals + 1 WHERE id = p_run;
            PERFORM pg_notify('supervisor', p_kind || ' ' || p_run);
            IF was IN ('waiting', 'waiting_for_human') THEN
                PERFORM supervisor_enqueue(p_run, '{}');
            END IF;
        END IF;
        RETURN QUERY SELECT p_run, NULL, p_at, next;
    ELSIF p_kind = 'intent' THEN
        RETURN QUERY SELECT run, data, at, seq FROM supervisor_events
            WHERE kind = 'intent' AND path = p_path;
    ELSE
        RETURN QUERY SELECT run, data, at, seq FROM supervisor_events
            WHERE run = p_run AND kind = p_kind AND path = p_path;
    END IF;
END $$;

CREATE INDEX supervisor_runs_by_wake ON supervisor_runs (((summary::json ->> 'wake_at')::float8))
    WHERE status IN ('waiting', 'waiting_for_human');

-- Queues the parked runs that are due, and returns how many. Each is queued once, since its row is
-- locked and its status changes.
CREATE FUNCTION supervisor_wake(p_now float8, p_most int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE due text; woken int := 0;
BEGIN
    FOR due IN SELECT id FROM supervisor_runs
        WHERE status IN ('waiting', 'waiting_for_human')
            AND (summary::json ->> 'wake_at')::float8 <= p_now
        ORDER BY (summary::json ->> 'wake_at')::float8 LIMIT p_most FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM supervisor_enqueue(due, '{}');
        woken := woken + 1;
    END LOOP;
    RETURN woken;
END $$;
