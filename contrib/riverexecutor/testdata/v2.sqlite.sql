-- A database that format version 2 wrote. Every later release must open it: do not change it.
-- The tables named river_ are River's, whose migrations are under the Mozilla Public License 2.0.
CREATE TABLE river_leader (
    elected_at timestamp NOT NULL,
    expires_at timestamp NOT NULL,
    leader_id text NOT NULL,
    name text PRIMARY KEY NOT NULL DEFAULT 'default' CHECK (name = 'default'),
    CONSTRAINT name_length CHECK (length(name) > 0 AND length(name) < 128),
    CONSTRAINT leader_id_length CHECK (length(leader_id) > 0 AND length(leader_id) < 128)
);
CREATE TABLE river_migration (
    line text NOT NULL,
    version integer NOT NULL,
    created_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
    CONSTRAINT line_length CHECK (length(line) > 0 AND length(line) < 128),
    CONSTRAINT version_gte_1 CHECK (version >= 1),
    PRIMARY KEY (line, version)
);
CREATE TABLE river_notification (
    id integer PRIMARY KEY AUTOINCREMENT,
    created_at timestamp NOT NULL DEFAULT (datetime('now', 'subsec')),
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (length(topic) > 0 AND length(topic) < 128)
);
CREATE INDEX river_notification_created_at_idx ON river_notification (created_at);
CREATE INDEX river_notification_topic_id_idx ON river_notification (topic, id);
CREATE TABLE river_queue (
    name text PRIMARY KEY NOT NULL,
    created_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
    metadata blob NOT NULL DEFAULT (jsonb('{}')),
    paused_at timestamp,
    updated_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE river_job (
    id integer PRIMARY KEY AUTOINCREMENT,
    args blob NOT NULL DEFAULT (jsonb('{}')),
    attempt integer NOT NULL DEFAULT 0,
    attempted_at timestamp,
    attempted_by blob, -- json
    created_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
    errors blob, -- json
    finalized_at timestamp,
    kind text NOT NULL,
    max_attempts integer NOT NULL DEFAULT 25,
    metadata blob NOT NULL DEFAULT (jsonb('{}')),
    priority integer NOT NULL DEFAULT 1,
    queue text NOT NULL DEFAULT 'default',
    state text NOT NULL DEFAULT 'available',
    scheduled_at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
    tags blob NOT NULL DEFAULT (jsonb('[]')),
    unique_key blob,
    unique_states integer,
    CONSTRAINT finalized_or_finalized_at_null CHECK (
        (finalized_at IS NULL AND state NOT IN ('cancelled', 'completed', 'discarded')) OR
        (finalized_at IS NOT NULL AND state IN ('cancelled', 'completed', 'discarded'))
    ),
    CONSTRAINT priority_in_range CHECK (priority >= 1 AND priority <= 4),
    CONSTRAINT queue_length CHECK (length(queue) > 0 AND length(queue) < 128),
    CONSTRAINT kind_length CHECK (length(kind) > 0 AND length(kind) < 128),
    CONSTRAINT state_valid CHECK (state IN ('available', 'cancelled', 'completed', 'discarded', 'pending', 'retryable', 'running', 'scheduled'))
);
CREATE INDEX river_job_kind ON river_job (kind);
CREATE INDEX river_job_state_and_finalized_at_index ON river_job (state, finalized_at) WHERE finalized_at IS NOT NULL;
CREATE INDEX river_job_prioritized_fetching_index ON river_job (state, queue, priority, scheduled_at, id);
CREATE UNIQUE INDEX river_job_unique_idx ON river_job (unique_key)
    WHERE unique_key IS NOT NULL
        AND unique_states IS NOT NULL
        AND CASE state
            WHEN 'available' THEN unique_states & (1 << 0)
            WHEN 'cancelled' THEN unique_states & (1 << 1)
            WHEN 'completed' THEN unique_states & (1 << 2)
            WHEN 'discarded' THEN unique_states & (1 << 3)
            WHEN 'pending'   THEN unique_states & (1 << 4)
            WHEN 'retryable' THEN unique_states & (1 << 5)
            WHEN 'running'   THEN unique_states & (1 << 6)
            WHEN 'scheduled' THEN unique_states & (1 << 7)
            ELSE 0
        END >= 1;
CREATE TABLE executor_lease (worker text PRIMARY KEY, lease_ns bigint NOT NULL, renewed_ms bigint NOT NULL);
CREATE TABLE executor_step (
		step text PRIMARY KEY, parent bigint NOT NULL, callee text NOT NULL, size integer NOT NULL, input text NOT NULL,
		remaining integer NOT NULL, failed integer, wake_ms bigint NOT NULL);
CREATE INDEX executor_step_parent ON executor_step (parent);
CREATE TABLE executor_child (job bigint PRIMARY KEY, step text NOT NULL, ordinal integer NOT NULL, state text, metadata blob);
CREATE INDEX executor_child_step ON executor_child (step);
CREATE TABLE executor_pause (hash text PRIMARY KEY, name text NOT NULL);
CREATE TABLE executor_schedule (key text PRIMARY KEY, due_ns bigint NOT NULL, job bigint);
CREATE TABLE executor_event (id integer PRIMARY KEY AUTOINCREMENT, job bigint NOT NULL, ended boolean NOT NULL, counts boolean NOT NULL);
CREATE TRIGGER executor_on_update AFTER UPDATE OF state ON river_job
	WHEN OLD.state <> NEW.state AND (NEW.finalized_at IS NOT NULL OR NEW.state = 'pending') AND NEW.kind = 'executor'
		AND coalesce(NEW.metadata -> 'parent', NEW.metadata -> 'steps') IS NOT NULL
	BEGIN
		UPDATE executor_child SET state = NEW.state, metadata = NEW.metadata WHERE job = OLD.id AND state IS NULL AND NEW.finalized_at IS NOT NULL;
		INSERT INTO executor_event (job, ended, counts) VALUES (OLD.id, NEW.finalized_at IS NOT NULL, changes() > 0);
	END;
CREATE TRIGGER executor_on_delete AFTER DELETE ON river_job
	WHEN OLD.finalized_at IS NULL AND OLD.kind = 'executor' AND coalesce(OLD.metadata -> 'parent', OLD.metadata -> 'steps') IS NOT NULL
	BEGIN
		UPDATE executor_child SET state = 'cancelled' WHERE job = OLD.id AND state IS NULL;
		INSERT INTO executor_event (job, ended, counts) VALUES (OLD.id, true, changes() > 0);
	END;
INSERT INTO river_migration VALUES ('main', 1, '2026-12-31 09:03:04');
INSERT INTO river_migration VALUES ('main', 2, '2026-12-31 09:03:04');
INSERT INTO river_migration VALUES ('main', 3, '2026-12-31 09:03:04');
INSERT INTO river_migration VALUES ('main', 4, '2026-12-31 09:03:04');
INSERT INTO river_migration VALUES ('main', 5, '2026-12-31 09:03:04');
INSERT INTO river_migration VALUES ('main', 6, '2026-12-31 09:03:04');
INSERT INTO river_migration VALUES ('main', 7, '2026-12-31 09:03:04');
INSERT INTO river_migration VALUES ('main', 8, '2026-12-31 09:03:04');
INSERT INTO river_job VALUES (1, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"echo\"","key":"9ff61ec98941b28c8ca1958b95dedd767f4b4467","input":"InRlYVx1MDAwMHRpbWUi"}'), 1, '2026-12-31 09:03:04.897', jsonb('["0","executor/5YYCNJ7OMPIP5X7YKFRTRFIUC2"]'), '2026-12-31 09:03:04.888', NULL, '2026-12-31 09:03:04.899', 'executor', 3, jsonb('{"nonce":"3GNT7HHVMBW4GGTM76FJWCCNNR","river:unique_nonce":"1b6545cdaa31ed06","output":{"kind":"succeeded","value":"InRlYVx1MDAwMHRpbWUi"}}'), 2, 'v2_092c79e8f80e559e404bcf660c48f3522b67aba9', 'completed', '2026-12-31 09:03:04.888', jsonb('[]'), X'05839AAE74C4248DBA0BB8F7466D379C6B7F41BDC9A94A5192ED184A66D49B59', 255);
INSERT INTO river_job VALUES (2, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"flaky\"","input":"IiI="}'), 1, '2026-12-31 09:03:06.970', jsonb('["85","executor/5YYCNJ7OMPIP5X7YKFRTRFIUC2"]'), '2026-12-31 09:03:04.902', NULL, '2026-12-31 09:03:06.971', 'executor', 3, jsonb('{"nonce":"L4E6MRDWKCWRPC5MWH4XNZ3MJ7","river:unique_nonce":"daa81d7c3e45eaad","waits_for":"retry","retries":1,"error":{"kind":"failed","message":"bm8Acm91dGU="},"output":{"kind":"failed","message":"bm8Acm91dGU="}}'), 1, 'v2_bdbb9deb8e394404f4c85bcd0c3f0f0ccacb8947', 'discarded', '2026-12-31 09:03:06.920', jsonb('[]'), NULL, NULL);
INSERT INTO river_job VALUES (3, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"parent\"","key":"e4ea64f4ae5014f1964413a1fb77a8680ae7e9ef","input":"IiI="}'), 0, '2026-12-31 09:03:06.993', jsonb('["87","executor/5YYCNJ7OMPIP5X7YKFRTRFIUC2"]'), '2026-12-31 09:03:06.979', NULL, NULL, 'executor', 3, jsonb('{"nonce":"PRZ2TAVIGC2CJR2UI47HSUA65F","river:unique_nonce":"12ba20e601690ed4","steps":true,"waits_for":"steps"}'), 1, 'v2_e47125968b3b71049fbc4802d1e40a71ea1359de', 'pending', '2026-12-31 09:03:06.979', jsonb('[]'), X'57BA35E5001E7A0E692A5AAC056E608AED0FDCC67BB273CBB5BAD7B0181ABE88', 255);
INSERT INTO river_job VALUES (4, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"echo\"","input":"InN0b3JlZCI="}'), 1, '2026-12-31 09:03:06.999', jsonb('["88","executor/5YYCNJ7OMPIP5X7YKFRTRFIUC2"]'), '2026-12-31 09:03:06.995', NULL, '2026-12-31 09:03:07.001', 'executor', 3, jsonb('{"nonce":"NOSLLSYVFSQDWKCMA3M67WAMJY","parent":"3-PRZ2TAVIGC2CJR2UI47HSUA65F","ordinal":1,"output":{"kind":"succeeded","value":"InN0b3JlZCI="}}'), 1, 'v2_092c79e8f80e559e404bcf660c48f3522b67aba9', 'completed', '2026-12-31 09:03:06.995', jsonb('[]'), NULL, NULL);
INSERT INTO river_job VALUES (5, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"paused\"","input":"IjAi"}'), 0, NULL, NULL, '2026-12-31 09:03:06.996', NULL, NULL, 'executor', 3, jsonb('{"nonce":"LPKKWO2EN6YKLY7YJXZTLW6H5O","parent":"3-PRZ2TAVIGC2CJR2UI47HSUA65F","ordinal":1}'), 1, 'v2_a7a9dc5bcf71adb2edc202814060a5ab6fca5153', 'available', '2026-12-31 09:03:06.996', jsonb('[]'), NULL, NULL);
INSERT INTO river_job VALUES (6, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"paused\"","input":"IjEi"}'), 0, NULL, NULL, '2026-12-31 09:03:06.996', NULL, NULL, 'executor', 3, jsonb('{"nonce":"43MPJQ2IPJ53FSXB324OKPCEON","parent":"3-PRZ2TAVIGC2CJR2UI47HSUA65F","ordinal":2}'), 1, 'v2_a7a9dc5bcf71adb2edc202814060a5ab6fca5153', 'available', '2026-12-31 09:03:06.996', jsonb('[]'), NULL, NULL);
INSERT INTO river_job VALUES (7, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"paused\"","input":"IjIi"}'), 0, NULL, NULL, '2026-12-31 09:03:06.996', NULL, NULL, 'executor', 3, jsonb('{"nonce":"N7KBK3SAVLQSXSAJDDKIEB5XYQ","parent":"3-PRZ2TAVIGC2CJR2UI47HSUA65F","ordinal":3}'), 1, 'v2_a7a9dc5bcf71adb2edc202814060a5ab6fca5153', 'available', '2026-12-31 09:03:06.996', jsonb('[]'), NULL, NULL);
INSERT INTO river_job VALUES (8, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"echo\"","input":"ImhvdXJseSI="}'), 1, '2026-12-31 09:03:07.531', jsonb('["20","executor/LYCISPXGLX5R4GGZ35TWAKB76M"]'), '2026-12-31 09:03:07.526', NULL, '2026-12-31 09:03:07.532', 'executor', 3, jsonb('{"nonce":"JFHVU2XFRFHYUMRRL7J6PJM2SN","output":{"kind":"succeeded","value":"ImhvdXJseSI="}}'), 1, 'v2_092c79e8f80e559e404bcf660c48f3522b67aba9', 'completed', '2026-12-31 09:03:07.526', jsonb('[]'), NULL, NULL);
INSERT INTO river_job VALUES (9, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"parent\"","key":"d3d4581691b9b9e15b8e8ffd6408ca5778236aee","input":"ImFiIg=="}'), 0, '2026-12-31 09:03:07.570', jsonb('["115","executor/5YYCNJ7OMPIP5X7YKFRTRFIUC2"]'), '2026-12-31 09:03:07.547', NULL, NULL, 'executor', 3, jsonb('{"nonce":"TGXFNXLKJDCK35SBG34MYEQZJZ","river:unique_nonce":"7c71b63fdc4b1482","steps":true,"waits_for":"steps"}'), 1, 'v2_e47125968b3b71049fbc4802d1e40a71ea1359de', 'scheduled', '2026-12-31 09:03:09.573', jsonb('[]'), X'C54FC9B9B4C2D6840840B0F710C4EFAE6471E4F6D4F08FB6B04E1D0DC50CE4AB', 255);
INSERT INTO river_job VALUES (10, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"flaky\"","key":"d89491ae739dcd8ca5df911fa5623e5a87656979","input":"IiI="}'), 0, '2026-12-31 09:03:07.569', jsonb('["115","executor/5YYCNJ7OMPIP5X7YKFRTRFIUC2"]'), '2026-12-31 09:03:07.549', NULL, NULL, 'executor', 3, jsonb('{"nonce":"KEFPYLZXLGXIMBHUCNSAJBCA4B","river:unique_nonce":"5397271a229e8012","waits_for":"retry","retries":1,"error":{"kind":"failed","message":"bm8Acm91dGU="}}'), 1, 'v2_bdbb9deb8e394404f4c85bcd0c3f0f0ccacb8947', 'retryable', '2026-12-31 09:03:09.570', jsonb('[]'), X'44797FFEA6BDBC6064F671F5F74D72F7075A9C5E9C64E7C75E2540584B77CE70', 255);
INSERT INTO river_job VALUES (11, jsonb('{"version":2,"timeout_ns":60000000000,"function":"\"traced\"","key":"a4f23801cf5636efae656313770909082e9f28aa","input":"MA==","trace":"eyJ0cmFjZXBhcmVudCI6IjAwLTA3MDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwLTAxMDAwMDAwMDAwMDAwMDAtMDAifQ=="}'), 0, NULL, NULL, '2026-12-31 09:03:07.594', NULL, NULL, 'executor', 3, jsonb('{"nonce":"FQBHXTSY2QETLEND4OCGEQTYJ4","river:unique_nonce":"8481aaa0793ac64e"}'), 1, 'v2_d84973128c82104ddb9b0b207288b07b646098ce', 'available', '2026-12-31 09:03:07.594', jsonb('[]'), X'EB2122DBBFE6C5413F09CB17B5A7460D80532759F61190A4D1CF36B0CDCBC472', 255);
INSERT INTO executor_step VALUES ('c5f1792c4c6b35dbc302b259dff4bbb8438e54ed', 3, '092c79e8f80e559e404bcf660c48f3522b67aba9', 1, '', 0, NULL, 1798707786994);
INSERT INTO executor_step VALUES ('06576be8774b56c42d5d3ac6edbf29dc19f3091d', 3, 'a7a9dc5bcf71adb2edc202814060a5ab6fca5153', 3, '7113f809dd93aa1e18a89a5d5ad8b49c38c6e2d9', 3, NULL, 1798707786996);
INSERT INTO executor_step VALUES ('75bea188debde022100f48aa9c051c6f6715be62', 9, '', 0, '', 0, NULL, 1798707789572);
INSERT INTO executor_child VALUES (4, 'c5f1792c4c6b35dbc302b259dff4bbb8438e54ed', 1, 'completed', jsonb('{"nonce":"NOSLLSYVFSQDWKCMA3M67WAMJY","parent":"3-PRZ2TAVIGC2CJR2UI47HSUA65F","ordinal":1,"output":{"kind":"succeeded","value":"InN0b3JlZCI="}}'));
INSERT INTO executor_child VALUES (7, '06576be8774b56c42d5d3ac6edbf29dc19f3091d', 3, NULL, NULL);
INSERT INTO executor_child VALUES (6, '06576be8774b56c42d5d3ac6edbf29dc19f3091d', 2, NULL, NULL);
INSERT INTO executor_child VALUES (5, '06576be8774b56c42d5d3ac6edbf29dc19f3091d', 1, NULL, NULL);
INSERT INTO executor_pause VALUES ('a7a9dc5bcf71adb2edc202814060a5ab6fca5153', '"paused"');
INSERT INTO executor_schedule VALUES ('48ffe206ebd9900d5035f3276384fa4542852bee', 1798707787523947403, 8);
