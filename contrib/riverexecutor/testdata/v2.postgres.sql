-- A database that format version 2 wrote. Every later release must open it: do not change it.
-- The tables named river_ are River's, whose migrations are under the Mozilla Public License 2.0.
CREATE SCHEMA executor;
CREATE TYPE executor.river_job_state AS ENUM (
    'available',
    'cancelled',
    'completed',
    'discarded',
    'pending',
    'retryable',
    'running',
    'scheduled'
);
CREATE FUNCTION executor.executor_on_end() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$ BEGIN
		IF TG_OP = 'DELETE' OR NEW.finalized_at IS NOT NULL THEN
			UPDATE "executor".executor_child SET state = coalesce(NEW.state::text, 'cancelled'), metadata = NEW.metadata WHERE job = OLD.id AND state IS NULL;
			INSERT INTO "executor".executor_event (job, ended, counts) VALUES (OLD.id, true, FOUND);
		ELSE
			INSERT INTO "executor".executor_event (job, ended, counts) VALUES (OLD.id, false, false);
		END IF;
		RETURN NULL;
	END $$;
CREATE FUNCTION executor.river_job_state_in_bitmask(bitmask bit, state executor.river_job_state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE state
        WHEN 'available' THEN get_bit(bitmask, 7)
        WHEN 'cancelled' THEN get_bit(bitmask, 6)
        WHEN 'completed' THEN get_bit(bitmask, 5)
        WHEN 'discarded' THEN get_bit(bitmask, 4)
        WHEN 'pending'   THEN get_bit(bitmask, 3)
        WHEN 'retryable' THEN get_bit(bitmask, 2)
        WHEN 'running'   THEN get_bit(bitmask, 1)
        WHEN 'scheduled' THEN get_bit(bitmask, 0)
        ELSE 0
    END = 1;
$$;
CREATE TABLE executor.executor_child (
    job bigint NOT NULL,
    step text NOT NULL,
    ordinal integer NOT NULL,
    state text,
    metadata jsonb
);
CREATE TABLE executor.executor_event (
    id bigint NOT NULL,
    job bigint NOT NULL,
    ended boolean NOT NULL,
    counts boolean NOT NULL
);
ALTER TABLE executor.executor_event ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME executor.executor_event_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE executor.executor_lease (
    worker text NOT NULL,
    lease_ns bigint NOT NULL,
    renewed_ms bigint NOT NULL
);
CREATE TABLE executor.executor_pause (
    hash text NOT NULL,
    name text NOT NULL
);
CREATE TABLE executor.executor_schedule (
    key text NOT NULL,
    due_ns bigint NOT NULL,
    job bigint
);
CREATE TABLE executor.executor_step (
    step text NOT NULL,
    parent bigint NOT NULL,
    callee text NOT NULL,
    size integer NOT NULL,
    input text NOT NULL,
    remaining integer NOT NULL,
    failed integer,
    wake_ms bigint NOT NULL
);
CREATE TABLE executor.river_job (
    id bigint NOT NULL,
    state executor.river_job_state DEFAULT 'available'::executor.river_job_state NOT NULL,
    attempt smallint DEFAULT 0 NOT NULL,
    max_attempts smallint DEFAULT 25 NOT NULL,
    attempted_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finalized_at timestamp with time zone,
    scheduled_at timestamp with time zone DEFAULT now() NOT NULL,
    priority smallint DEFAULT 1 NOT NULL,
    args jsonb NOT NULL,
    attempted_by text[],
    errors jsonb[],
    kind text NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    queue text DEFAULT 'default'::text NOT NULL,
    tags character varying(255)[] DEFAULT '{}'::character varying[] NOT NULL,
    unique_key bytea,
    unique_states bit(8),
    CONSTRAINT finalized_or_finalized_at_null CHECK ((((finalized_at IS NULL) AND (state <> ALL (ARRAY['cancelled'::executor.river_job_state, 'completed'::executor.river_job_state, 'discarded'::executor.river_job_state]))) OR ((finalized_at IS NOT NULL) AND (state = ANY (ARRAY['cancelled'::executor.river_job_state, 'completed'::executor.river_job_state, 'discarded'::executor.river_job_state]))))),
    CONSTRAINT kind_length CHECK (((char_length(kind) > 0) AND (char_length(kind) < 128))),
    CONSTRAINT max_attempts_is_positive CHECK ((max_attempts > 0)),
    CONSTRAINT priority_in_range CHECK (((priority >= 1) AND (priority <= 4))),
    CONSTRAINT queue_length CHECK (((char_length(queue) > 0) AND (char_length(queue) < 128)))
);
CREATE SEQUENCE executor.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE executor.river_job_id_seq OWNED BY executor.river_job.id;
CREATE UNLOGGED TABLE executor.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);
CREATE TABLE executor.river_migration (
    line text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);
CREATE TABLE executor.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);
CREATE SEQUENCE executor.river_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE executor.river_notification_id_seq OWNED BY executor.river_notification.id;
CREATE TABLE executor.river_queue (
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    paused_at timestamp with time zone,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);
ALTER TABLE ONLY executor.river_job ALTER COLUMN id SET DEFAULT nextval('executor.river_job_id_seq'::regclass);
ALTER TABLE ONLY executor.river_notification ALTER COLUMN id SET DEFAULT nextval('executor.river_notification_id_seq'::regclass);
INSERT INTO executor.executor_child VALUES (4, 'd2e196065f4261c663104a48b5dc21990fef9231', 1, 'completed', '{"nonce": "FO6X6AIGQ7SAKGOQGD5AEKHVC4", "output": {"kind": "succeeded", "value": "InN0b3JlZCI="}, "parent": "3-6XSZI63PUXW4DH2OF2ZHYGYW2E", "ordinal": 1}');
INSERT INTO executor.executor_child VALUES (5, '97bd2e851da7d4faa37544df010f8418d8aed38f', 1, NULL, NULL);
INSERT INTO executor.executor_child VALUES (6, '97bd2e851da7d4faa37544df010f8418d8aed38f', 2, NULL, NULL);
INSERT INTO executor.executor_child VALUES (7, '97bd2e851da7d4faa37544df010f8418d8aed38f', 3, NULL, NULL);
INSERT INTO executor.executor_pause VALUES ('a7a9dc5bcf71adb2edc202814060a5ab6fca5153', '"paused"');
INSERT INTO executor.executor_schedule VALUES ('48ffe206ebd9900d5035f3276384fa4542852bee', 1798707789206011567, 8);
INSERT INTO executor.executor_step VALUES ('97bd2e851da7d4faa37544df010f8418d8aed38f', 3, 'a7a9dc5bcf71adb2edc202814060a5ab6fca5153', 3, '7113f809dd93aa1e18a89a5d5ad8b49c38c6e2d9', 3, NULL, 1798707788669);
INSERT INTO executor.executor_step VALUES ('d2e196065f4261c663104a48b5dc21990fef9231', 3, '092c79e8f80e559e404bcf660c48f3522b67aba9', 1, '', 0, NULL, 1798707788651);
INSERT INTO executor.executor_step VALUES ('daaceffbf318aab301d86f6e4d96fec43d682fe3', 9, '', 0, '', 0, NULL, 1798707791247);
INSERT INTO executor.river_job VALUES (1, 'completed', 1, 3, '2026-12-31 09:03:06.261119+00', '2026-12-31 09:03:06.21798+00', '2026-12-31 09:03:06.263109+00', '2026-12-31 09:03:06.21798+00', 2, '{"key": "9ff61ec98941b28c8ca1958b95dedd767f4b4467", "input": "InRlYVx1MDAwMHRpbWUi", "version": 2, "function": "\"echo\"", "timeout_ns": 60000000000}', '{0,executor/TSYMMULHZYXVA6EP5WINIGXPFL}', NULL, 'executor', '{"nonce": "WYGSTVHGRQXKTYZ4TSTBUXS7DD", "output": {"kind": "succeeded", "value": "InRlYVx1MDAwMHRpbWUi"}}', 'v2_092c79e8f80e559e404bcf660c48f3522b67aba9', '{}', '\x05839aae74c4248dba0bb8f7466d379c6b7f41bdc9a94a5192ed184a66d49b59', B'11111111');
INSERT INTO executor.river_job VALUES (4, 'completed', 1, 3, '2026-12-31 09:03:08.663923+00', '2026-12-31 09:03:08.651377+00', '2026-12-31 09:03:08.665029+00', '2026-12-31 09:03:08.651377+00', 1, '{"input": "InN0b3JlZCI=", "version": 2, "function": "\"echo\"", "timeout_ns": 60000000000}', '{16,executor/TSYMMULHZYXVA6EP5WINIGXPFL}', NULL, 'executor', '{"nonce": "FO6X6AIGQ7SAKGOQGD5AEKHVC4", "output": {"kind": "succeeded", "value": "InN0b3JlZCI="}, "parent": "3-6XSZI63PUXW4DH2OF2ZHYGYW2E", "ordinal": 1}', 'v2_092c79e8f80e559e404bcf660c48f3522b67aba9', '{}', NULL, NULL);
INSERT INTO executor.river_job VALUES (9, 'scheduled', 0, 3, '2026-12-31 09:03:09.244928+00', '2026-12-31 09:03:09.238076+00', NULL, '2026-12-31 09:03:11.248+00', 1, '{"key": "d3d4581691b9b9e15b8e8ffd6408ca5778236aee", "input": "ImFiIg==", "version": 2, "function": "\"parent\"", "timeout_ns": 60000000000}', '{25,executor/TSYMMULHZYXVA6EP5WINIGXPFL}', NULL, 'executor', '{"nonce": "UXPGILJ3RGFM4HBDCSMRGMF6U7", "steps": true, "waits_for": "steps"}', 'v2_e47125968b3b71049fbc4802d1e40a71ea1359de', '{}', '\xc54fc9b9b4c2d6840840b0f710c4efae6471e4f6d4f08fb6b04e1d0dc50ce4ab', B'11111111');
INSERT INTO executor.river_job VALUES (2, 'discarded', 1, 3, '2026-12-31 09:03:08.638701+00', '2026-12-31 09:03:06.26653+00', '2026-12-31 09:03:08.640845+00', '2026-12-31 09:03:08.272035+00', 1, '{"input": "IiI=", "version": 2, "function": "\"flaky\"", "timeout_ns": 60000000000}', '{14,executor/TSYMMULHZYXVA6EP5WINIGXPFL}', NULL, 'executor', '{"error": {"kind": "failed", "message": "bm8Acm91dGU="}, "nonce": "XDQVM2F3SQTNCFD23WAJNOTCTG", "output": {"kind": "failed", "message": "bm8Acm91dGU="}, "retries": 1, "waits_for": "retry"}', 'v2_bdbb9deb8e394404f4c85bcd0c3f0f0ccacb8947', '{}', NULL, NULL);
INSERT INTO executor.river_job VALUES (5, 'available', 0, 3, NULL, '2026-12-31 09:03:08.669468+00', NULL, '2026-12-31 09:03:08.669468+00', 1, '{"input": "IjAi", "version": 2, "function": "\"paused\"", "timeout_ns": 60000000000}', NULL, NULL, 'executor', '{"nonce": "ECUYRRL6ED3ZL6HTZ7CR46MCOQ", "parent": "3-6XSZI63PUXW4DH2OF2ZHYGYW2E", "ordinal": 1}', 'v2_a7a9dc5bcf71adb2edc202814060a5ab6fca5153', '{}', NULL, NULL);
INSERT INTO executor.river_job VALUES (6, 'available', 0, 3, NULL, '2026-12-31 09:03:08.669468+00', NULL, '2026-12-31 09:03:08.669468+00', 1, '{"input": "IjEi", "version": 2, "function": "\"paused\"", "timeout_ns": 60000000000}', NULL, NULL, 'executor', '{"nonce": "CKFCII5G4OLBYAPAXOIUIEJLKK", "parent": "3-6XSZI63PUXW4DH2OF2ZHYGYW2E", "ordinal": 2}', 'v2_a7a9dc5bcf71adb2edc202814060a5ab6fca5153', '{}', NULL, NULL);
INSERT INTO executor.river_job VALUES (7, 'available', 0, 3, NULL, '2026-12-31 09:03:08.669468+00', NULL, '2026-12-31 09:03:08.669468+00', 1, '{"input": "IjIi", "version": 2, "function": "\"paused\"", "timeout_ns": 60000000000}', NULL, NULL, 'executor', '{"nonce": "R2P6KRUW3MATBEK6FGMTW4VWFB", "parent": "3-6XSZI63PUXW4DH2OF2ZHYGYW2E", "ordinal": 3}', 'v2_a7a9dc5bcf71adb2edc202814060a5ab6fca5153', '{}', NULL, NULL);
INSERT INTO executor.river_job VALUES (3, 'pending', 0, 3, '2026-12-31 09:03:08.649341+00', '2026-12-31 09:03:08.643849+00', NULL, '2026-12-31 09:03:08.643849+00', 1, '{"key": "e4ea64f4ae5014f1964413a1fb77a8680ae7e9ef", "input": "IiI=", "version": 2, "function": "\"parent\"", "timeout_ns": 60000000000}', '{15,executor/TSYMMULHZYXVA6EP5WINIGXPFL}', NULL, 'executor', '{"nonce": "6XSZI63PUXW4DH2OF2ZHYGYW2E", "steps": true, "waits_for": "steps"}', 'v2_e47125968b3b71049fbc4802d1e40a71ea1359de', '{}', '\x57ba35e5001e7a0e692a5aac056e608aed0fdcc67bb273cbb5bad7b0181abe88', B'11111111');
INSERT INTO executor.river_job VALUES (8, 'completed', 1, 3, '2026-12-31 09:03:09.219214+00', '2026-12-31 09:03:09.21186+00', '2026-12-31 09:03:09.220624+00', '2026-12-31 09:03:09.21186+00', 1, '{"input": "ImhvdXJseSI=", "version": 2, "function": "\"echo\"", "timeout_ns": 60000000000}', '{3,executor/QOY7SBOP5SU2LANHN26XIYWTAI}', NULL, 'executor', '{"nonce": "UX4HRNMSGCH3LVAIX6HAGH6SJ7", "output": {"kind": "succeeded", "value": "ImhvdXJseSI="}}', 'v2_092c79e8f80e559e404bcf660c48f3522b67aba9', '{}', NULL, NULL);
INSERT INTO executor.river_job VALUES (11, 'available', 0, 3, NULL, '2026-12-31 09:03:09.259937+00', NULL, '2026-12-31 09:03:09.259937+00', 1, '{"key": "a4f23801cf5636efae656313770909082e9f28aa", "input": "MA==", "trace": "eyJ0cmFjZXBhcmVudCI6IjAwLTA3MDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwLTAxMDAwMDAwMDAwMDAwMDAtMDAifQ==", "version": 2, "function": "\"traced\"", "timeout_ns": 60000000000}', NULL, NULL, 'executor', '{"nonce": "P4OYYAV27CAVWZPD33GFYYKAI5"}', 'v2_d84973128c82104ddb9b0b207288b07b646098ce', '{}', '\xeb2122dbbfe6c5413f09cb17b5a7460d80532759f61190a4d1cf36b0cdcbc472', B'11111111');
INSERT INTO executor.river_job VALUES (10, 'retryable', 0, 3, '2026-12-31 09:03:09.247149+00', '2026-12-31 09:03:09.240371+00', NULL, '2026-12-31 09:03:11.247907+00', 1, '{"key": "d89491ae739dcd8ca5df911fa5623e5a87656979", "input": "IiI=", "version": 2, "function": "\"flaky\"", "timeout_ns": 60000000000}', '{26,executor/TSYMMULHZYXVA6EP5WINIGXPFL}', NULL, 'executor', '{"error": {"kind": "failed", "message": "bm8Acm91dGU="}, "nonce": "QY43ETBQ5BYQV4GTXTGOK2MZ7D", "retries": 1, "waits_for": "retry"}', 'v2_bdbb9deb8e394404f4c85bcd0c3f0f0ccacb8947', '{}', '\x44797ffea6bdbc6064f671f5f74d72f7075a9c5e9c64e7c75e2540584b77ce70', B'11111111');
INSERT INTO executor.river_migration VALUES ('main', 1, '2026-12-31 09:03:06.102722+00');
INSERT INTO executor.river_migration VALUES ('main', 2, '2026-12-31 09:03:06.111495+00');
INSERT INTO executor.river_migration VALUES ('main', 3, '2026-12-31 09:03:06.128029+00');
INSERT INTO executor.river_migration VALUES ('main', 4, '2026-12-31 09:03:06.130458+00');
INSERT INTO executor.river_migration VALUES ('main', 5, '2026-12-31 09:03:06.136162+00');
INSERT INTO executor.river_migration VALUES ('main', 6, '2026-12-31 09:03:06.152644+00');
INSERT INTO executor.river_migration VALUES ('main', 7, '2026-12-31 09:03:06.15765+00');
INSERT INTO executor.river_migration VALUES ('main', 8, '2026-12-31 09:03:06.168703+00');
SELECT pg_catalog.setval('executor.executor_event_id_seq', 3, true);
SELECT pg_catalog.setval('executor.river_job_id_seq', 11, true);
SELECT pg_catalog.setval('executor.river_notification_id_seq', 1, false);
ALTER TABLE ONLY executor.executor_child
    ADD CONSTRAINT executor_child_pkey PRIMARY KEY (job);
ALTER TABLE ONLY executor.executor_event
    ADD CONSTRAINT executor_event_pkey PRIMARY KEY (id);
ALTER TABLE ONLY executor.executor_lease
    ADD CONSTRAINT executor_lease_pkey PRIMARY KEY (worker);
ALTER TABLE ONLY executor.executor_pause
    ADD CONSTRAINT executor_pause_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY executor.executor_schedule
    ADD CONSTRAINT executor_schedule_pkey PRIMARY KEY (key);
ALTER TABLE ONLY executor.executor_step
    ADD CONSTRAINT executor_step_pkey PRIMARY KEY (step);
ALTER TABLE ONLY executor.river_job
    ADD CONSTRAINT river_job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY executor.river_leader
    ADD CONSTRAINT river_leader_pkey PRIMARY KEY (name);
ALTER TABLE ONLY executor.river_migration
    ADD CONSTRAINT river_migration_pkey1 PRIMARY KEY (line, version);
ALTER TABLE ONLY executor.river_notification
    ADD CONSTRAINT river_notification_pkey PRIMARY KEY (id);
ALTER TABLE ONLY executor.river_queue
    ADD CONSTRAINT river_queue_pkey PRIMARY KEY (name);
CREATE INDEX executor_child_step ON executor.executor_child USING btree (step);
CREATE INDEX executor_step_parent ON executor.executor_step USING btree (parent);
CREATE INDEX river_job_args_index ON executor.river_job USING gin (args);
CREATE INDEX river_job_kind ON executor.river_job USING btree (kind);
CREATE INDEX river_job_metadata_index ON executor.river_job USING gin (metadata);
CREATE INDEX river_job_prioritized_fetching_index ON executor.river_job USING btree (state, queue, priority, scheduled_at, id);
CREATE INDEX river_job_state_and_finalized_at_index ON executor.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);
CREATE UNIQUE INDEX river_job_unique_idx ON executor.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND executor.river_job_state_in_bitmask(unique_states, state));
CREATE INDEX river_notification_created_at_idx ON executor.river_notification USING btree (created_at);
CREATE INDEX river_notification_topic_id_idx ON executor.river_notification USING btree (topic, id);
CREATE TRIGGER executor_on_delete AFTER DELETE ON executor.river_job FOR EACH ROW WHEN (((old.finalized_at IS NULL) AND (old.kind = 'executor'::text) AND (old.metadata ?| '{parent,steps}'::text[]))) EXECUTE FUNCTION executor.executor_on_end();
CREATE TRIGGER executor_on_update AFTER UPDATE ON executor.river_job FOR EACH ROW WHEN (((old.state <> new.state) AND ((new.finalized_at IS NOT NULL) OR (new.state = 'pending'::executor.river_job_state)) AND (new.kind = 'executor'::text) AND (new.metadata ?| '{parent,steps}'::text[]))) EXECUTE FUNCTION executor.executor_on_end();
