-- Two roles for a ledger on PostgreSQL. Run this as the tables' owner, after each `ledger db upgrade`.
-- Neither can log in. Grant them to users who own nothing here: CREATE USER recorder PASSWORD '...' IN ROLE ledger_writer;
BEGIN;

DO $$
DECLARE
    role_name text;
    table_name text;
BEGIN
    FOREACH role_name IN ARRAY ARRAY['ledger_writer', 'ledger_auditor'] LOOP
        IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role_name) THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
        END IF;
    END LOOP;
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO ledger_writer, ledger_auditor', current_schema());

    -- Both read everything: `ledger verify` needs the tables behind the views.
    EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA %I TO ledger_writer, ledger_auditor', current_schema());

    -- Projections, which a replay rebuilds from the entries, and the sources' working state.
    FOREACH table_name IN ARRAY ARRAY[
        'anchors', 'carried', 'cursors', 'doubts', 'marks', 'matches', 'memberships', 'namespaces', 'reservations',
        'shared_marks', 'shares', 'stored_batches', 'stored_charges', 'stored_denials', 'stored_findings', 'stored_gaps',
        'summaries', 'versions', 'voided', 'buckets', 'bucket_objects'
    ] LOOP
        EXECUTE format('GRANT INSERT, UPDATE, DELETE ON %I TO ledger_writer', table_name);
    END LOOP;
END
$$;

-- The entries and the log of replays can only grow.
GRANT INSERT ON journal, parts, replays TO ledger_writer;

-- The head of each chain moves, but a cluster can't be renamed, pruned or removed.
GRANT INSERT, UPDATE (
    position, hash, parts, batches, latest_at, horizon, rules, rules_version, settle, rebuilds, projection_version,
    generation
) ON clusters TO ledger_writer;
GRANT USAGE ON SEQUENCE clusters_id_seq TO ledger_writer;

COMMIT;
