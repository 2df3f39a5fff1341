CREATE TABLE sample.orders (
    _topic_id text NOT NULL COLLATE pg_catalog."C",
    _partition integer NOT NULL,
    _offset bigint,
    _event_id text NOT NULL COLLATE pg_catalog."C",
    _timestamp timestamp with time zone,
    _key jsonb,
    _headers jsonb,
    _schema_id bigint,
    _schema_guid text,
    _type text,
    _value jsonb,
    _cloudevent jsonb,
    _metadata jsonb,
    _layout bigint
);
CREATE VIEW sample.orders__acme_reading AS
 SELECT orders._topic_id,
    orders._partition,
    orders._offset,
    orders._event_id,
    orders._timestamp,
    orders._key,
    orders._headers,
    orders._schema_id,
    orders._schema_guid,
    orders._type,
    orders._value,
    orders._cloudevent,
    orders._metadata,
    orders._layout,
        CASE
            WHEN (((orders._value ->> 'n'::text) COLLATE "C") ~ '^-?[0-9]{1,20}(?:[.]0{1,99})?$'::text) THEN
            CASE
                WHEN ((((orders._value ->> 'n'::text))::numeric >= ('-2147483648'::integer)::numeric) AND (((orders._value ->> 'n'::text))::numeric <= (2147483647)::numeric)) THEN (((orders._value ->> 'n'::text))::numeric)::integer
                ELSE NULL::integer
            END
            ELSE NULL::integer
        END AS n,
        CASE
            WHEN (jsonb_typeof((orders._value -> 'celsius'::text)) = 'number'::text) THEN
            CASE
                WHEN ((((orders._value -> 'celsius'::text))::numeric = (0)::numeric) OR ((abs(((orders._value -> 'celsius'::text))::numeric) >= 0.0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000049) AND (abs(((orders._value -> 'celsius'::text))::numeric) <= '179769313486231570000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000'::numeric))) THEN ((orders._value ->> 'celsius'::text))::double precision
                ELSE NULL::double precision
            END
            WHEN ((orders._value ->> 'celsius'::text) = ANY (ARRAY['NaN'::text, 'Infinity'::text, '-Infinity'::text])) THEN ((orders._value ->> 'celsius'::text))::double precision
            ELSE NULL::double precision
        END AS celsius,
        CASE
            WHEN (jsonb_typeof((orders._value -> 'note'::text)) = ANY (ARRAY['string'::text, 'number'::text])) THEN (orders._value ->> 'note'::text)
            ELSE NULL::text
        END AS note
   FROM sample.orders
  WHERE (orders._type = 'acme.Reading'::text);
CREATE TABLE sample.prod_events (
    _topic_id text NOT NULL COLLATE pg_catalog."C",
    _partition integer NOT NULL,
    _offset bigint NOT NULL,
    _event_id text COLLATE pg_catalog."C",
    _timestamp timestamp with time zone,
    _key jsonb,
    _headers jsonb,
    _schema_id bigint,
    _schema_guid text,
    _type text,
    _value jsonb,
    _cloudevent jsonb,
    _metadata jsonb,
    _layout bigint
);
CREATE VIEW sample.prod_events__t AS
 SELECT prod_events._topic_id,
    prod_events._partition,
    prod_events._offset,
    prod_events._event_id,
    prod_events._timestamp,
    prod_events._key,
    prod_events._headers,
    prod_events._schema_id,
    prod_events._schema_guid,
    prod_events._type,
    prod_events._value,
    prod_events._cloudevent,
    prod_events._metadata,
    prod_events._layout,
        CASE
            WHEN (prod_events._layout = '6798441202394408454'::bigint) THEN
            CASE
                WHEN (((prod_events._value ->> 'renamed'::text) COLLATE "C") ~ '^-?[0-9]{1,20}(?:[.]0{1,99})?$'::text) THEN
                CASE
                    WHEN ((((prod_events._value ->> 'renamed'::text))::numeric >= ('-2147483648'::integer)::numeric) AND (((prod_events._value ->> 'renamed'::text))::numeric <= (2147483647)::numeric)) THEN (((prod_events._value ->> 'renamed'::text))::numeric)::integer
                    ELSE NULL::integer
                END
                ELSE NULL::integer
            END
            ELSE
            CASE
                WHEN (((prod_events._value ->> 'a'::text) COLLATE "C") ~ '^-?[0-9]{1,20}(?:[.]0{1,99})?$'::text) THEN
                CASE
                    WHEN ((((prod_events._value ->> 'a'::text))::numeric >= ('-2147483648'::integer)::numeric) AND (((prod_events._value ->> 'a'::text))::numeric <= (2147483647)::numeric)) THEN (((prod_events._value ->> 'a'::text))::numeric)::integer
                    ELSE NULL::integer
                END
                ELSE NULL::integer
            END
        END AS a,
        CASE
            WHEN (prod_events._layout = '6798441202394408454'::bigint) THEN NULL::timestamp with time zone
            ELSE
            CASE
                WHEN ((((prod_events._value ->> 'at'::text) COLLATE "C") ~ '^(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)|(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29)[Tt ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:[.][0-9]+)?(?:[Zz]|[+-](?:0[0-9]|1[0-5]):[0-5][0-9])$'::text) AND ((prod_events._value ->> 'at'::text) !~~ '0000%'::text)) THEN (regexp_replace((prod_events._value ->> 'at'::text), '([.][0-9]{6})[0-9]+'::text, '\1'::text))::timestamp with time zone
                ELSE NULL::timestamp with time zone
            END
        END AS at,
        CASE
            WHEN (prod_events._layout = '7113736926384346035'::bigint) THEN NULL::text
            ELSE
            CASE
                WHEN (jsonb_typeof((prod_events._value -> 'at'::text)) = ANY (ARRAY['string'::text, 'number'::text])) THEN (prod_events._value ->> 'at'::text)
                ELSE NULL::text
            END
        END AS at__text
   FROM sample.prod_events
  WHERE (prod_events._type = 'T'::text);
CREATE TABLE sample.protobridge_dead_letters (
    id bigint NOT NULL,
    _topic text NOT NULL COLLATE pg_catalog."C",
    _topic_id text NOT NULL COLLATE pg_catalog."C",
    _partition integer NOT NULL,
    _offset bigint,
    _event_id text COLLATE pg_catalog."C",
    _timestamp timestamp with time zone,
    cause text NOT NULL,
    error text NOT NULL,
    raw bytea,
    line text NOT NULL,
    written_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE sample.protobridge_dead_letters ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sample.protobridge_dead_letters_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sample.protobridge_layouts (
    rows_table text NOT NULL,
    "position" integer NOT NULL,
    id bigint NOT NULL,
    layout jsonb NOT NULL
);
CREATE TABLE sample.protobridge_tables (
    name text NOT NULL,
    kind text NOT NULL,
    topic text NOT NULL,
    type text NOT NULL,
    rows_table text NOT NULL,
    relation regclass NOT NULL,
    format integer NOT NULL,
    settings jsonb,
    layouts integer DEFAULT 0 NOT NULL
);
INSERT INTO sample.orders VALUES ('bus', 0, NULL, '00000000-0000-4000-8000-000000000000', '2023-11-14 22:13:20.123+00', '"key-0-0"', '{"origin": "test"}', 1, NULL, 'acme.Reading', '{"n": 0, "note": "it''s \"0\" \\ é\n", "celsius": 0.5}', NULL, '{"eid": "00000000-0000-4000-8000-000000000000"}', 6589330009552512843);
INSERT INTO sample.prod_events VALUES ('first', 0, 0, NULL, '2023-11-14 22:13:20.123+00', '"key-0-0"', '{"origin": "test"}', 1, NULL, 'T', '{"a": 1, "at": "2020-09-20T23:50:54Z"}', NULL, NULL, 7113736926384346035);
INSERT INTO sample.prod_events VALUES ('first', 0, 1, NULL, '2023-11-14 22:13:20.124+00', '"key-0-1"', '{"origin": "test"}', 1, NULL, 'T', '{"at": "noon", "renamed": 2}', NULL, NULL, 6798441202394408454);
INSERT INTO sample.protobridge_dead_letters OVERRIDING SYSTEM VALUE VALUES (1, 'prod.events', 'first', 0, 2, NULL, '2023-11-14 22:13:20.125+00', 'frame', 'prod.events/0@2: unknown magic byte 0xff', '\xff007b226e223a322c2263656c73697573223a322e352c226e6f7465223a2269742773205c2233633665663336325c22205c5c20c3a95c6e227d', '{"topic":"prod.events","topic_id":"first","partition":0,"offset":2,"timestamp":"2023-11-14T22:13:20.125Z","key":"key-0-2","headers":{"origin":"test"},"schema_id":null,"type":null,"cause":"frame","error":"prod.events/0@2: unknown magic byte 0xff","raw":"/wB7Im4iOjIsImNlbHNpdXMiOjIuNSwibm90ZSI6Iml0J3MgXCIzYzZlZjM2MlwiIFxcIMOpXG4ifQ==","redrive":{"version":1,"timestamp_ms":1700000000125,"key":"a2V5LTAtMg==","headers":[["b3JpZ2lu","dGVzdA=="]]}}', '2027-01-04 21:03:39.335606+00');
INSERT INTO sample.protobridge_dead_letters OVERRIDING SYSTEM VALUE VALUES (2, 'orders', 'bus', 0, NULL, '00000000-0000-4000-8000-000000000001', '2023-11-14 22:13:20.124+00', 'frame', 'orders/00000000-0000-4000-8000-000000000001: unknown magic byte 0xff', '\xff007b226e223a312c2263656c73697573223a312e352c226e6f7465223a2269742773205c2239653337373962315c22205c5c20c3a95c6e227d', '{"topic":"orders","topic_id":"bus","partition":0,"offset":null,"event_id":"00000000-0000-4000-8000-000000000001","timestamp":"2023-11-14T22:13:20.124Z","key":"key-0-1","headers":{"origin":"test"},"metadata":{"eid":"00000000-0000-4000-8000-000000000001"},"schema_id":null,"type":null,"cause":"frame","error":"orders/00000000-0000-4000-8000-000000000001: unknown magic byte 0xff","raw":"/wB7Im4iOjEsImNlbHNpdXMiOjEuNSwibm90ZSI6Iml0J3MgXCI5ZTM3NzliMVwiIFxcIMOpXG4ifQ==","redrive":{"version":1,"timestamp_ms":1700000000124,"schema_version":"1.0.0","key":"a2V5LTAtMQ==","headers":[["b3JpZ2lu","dGVzdA=="]]}}', '2027-01-04 21:03:39.347514+00');
INSERT INTO sample.protobridge_layouts VALUES ('prod_events', 1, 7113736926384346035, '{"id": "7113736926384346035", "type": "T", "fields": [{"key": "a", "number": 1, "encoding": "int32"}, {"key": "at", "number": 2, "encoding": "rfc3339"}]}');
INSERT INTO sample.protobridge_layouts VALUES ('prod_events', 2, 6798441202394408454, '{"id": "6798441202394408454", "type": "T", "fields": [{"key": "renamed", "number": 1, "encoding": "int32"}, {"key": "at", "number": 2, "encoding": "text"}]}');
INSERT INTO sample.protobridge_layouts VALUES ('orders', 1, 6589330009552512843, '{"id": "6589330009552512843", "type": "acme.Reading", "fields": [{"key": "n", "number": 1, "encoding": "int32"}, {"key": "celsius", "number": 2, "encoding": "float64"}, {"key": "note", "number": 3, "encoding": "text"}]}');
INSERT INTO sample.protobridge_tables VALUES ('protobridge_layouts', 'layouts', '', '', '', 'sample.protobridge_layouts', 1, NULL, 0);
INSERT INTO sample.protobridge_tables VALUES ('protobridge_dead_letters', 'dead_letters', '', '', '', 'sample.protobridge_dead_letters', 1, NULL, 0);
INSERT INTO sample.protobridge_tables VALUES ('prod_events', 'rows', 'prod.events', '', '', 'sample.prod_events', 1, '{"TIMESTAMP_MODE": "GOOGLE"}', 0);
INSERT INTO sample.protobridge_tables VALUES ('prod_events__t', 'view', '', 'T', 'prod_events', 'sample.prod_events__t', 1, NULL, 2);
INSERT INTO sample.protobridge_tables VALUES ('orders', 'events', 'orders', '', '', 'sample.orders', 1, '{"TIMESTAMP_MODE": "GOOGLE"}', 0);
INSERT INTO sample.protobridge_tables VALUES ('orders__acme_reading', 'view', '', 'acme.Reading', 'orders', 'sample.orders__acme_reading', 1, NULL, 1);
SELECT pg_catalog.setval('sample.protobridge_dead_letters_id_seq', 2, true);
ALTER TABLE ONLY sample.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (_topic_id, _event_id);
ALTER TABLE ONLY sample.prod_events
    ADD CONSTRAINT prod_events_pkey PRIMARY KEY (_topic_id, _partition, _offset);
ALTER TABLE ONLY sample.protobridge_dead_letters
    ADD CONSTRAINT protobridge_dead_letters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sample.protobridge_layouts
    ADD CONSTRAINT protobridge_layouts_pkey PRIMARY KEY (rows_table, "position");
ALTER TABLE ONLY sample.protobridge_layouts
    ADD CONSTRAINT protobridge_layouts_rows_table_id_key UNIQUE (rows_table, id);
ALTER TABLE ONLY sample.protobridge_tables
    ADD CONSTRAINT protobridge_tables_kind_topic_rows_table_type_key UNIQUE (kind, topic, rows_table, type);
ALTER TABLE ONLY sample.protobridge_tables
    ADD CONSTRAINT protobridge_tables_pkey PRIMARY KEY (name);
CREATE UNIQUE INDEX protobridge_dead_letters__topic__topic_id__event_id_idx ON sample.protobridge_dead_letters USING btree (_topic, _topic_id, _event_id) WHERE (_event_id IS NOT NULL);
CREATE UNIQUE INDEX protobridge_dead_letters__topic__topic_id__partition__offse_idx ON sample.protobridge_dead_letters USING btree (_topic, _topic_id, _partition, _offset) WHERE (_offset IS NOT NULL);
