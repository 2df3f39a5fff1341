"""Register schemas and produce records with Confluent's own serializers.

Usage: produce.py BROKERS REGISTRY_URL TOPIC FORMAT STRATEGY FRAMING

FORMAT is protobuf, avro or json; STRATEGY is topic, record or topic_record;
FRAMING is prefix or header. The records go to partition 0, in order.
"""

import json
import sys
import tempfile
from datetime import date, datetime, timezone
from decimal import Decimal
from importlib import import_module, resources
from pathlib import Path

from confluent_kafka import Producer, schema_registry
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

PLACED = datetime(2020, 9, 20, 23, 50, 54, 322000, timezone.utc)


def compile_protos():
    from grpc_tools import protoc

    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as out:
        includes = [f"-I{here}", f"-I{resources.files('grpc_tools') / '_proto'}"]
        if protoc.main(["protoc", *includes, f"--python_out={out}", *map(str, here.glob("shop/*.proto"))]):
            sys.exit("protoc failed")
        sys.path.append(out)
        return import_module("shop.order_pb2")


# Each format yields records as ((key serializer, key), (value serializer, value)).


def protobuf_records(registry, conf):
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

    shop = compile_protos()
    line = shop.Order.Line(product={"sku": "tea", "price": {"currency": "EUR", "cents": -250}}, quantity=2)
    values = [
        shop.Order(stock={"tea": 7, "jam": 0}, lines=[line], placed_at=PLACED, cash=False),
        line,
        shop.Order.Refund(reason="cold"),
        shop.Order.Line.Note(text="no sugar"),
        shop.OrderKey(),
    ]
    for number, value in enumerate(values):
        yield [(ProtobufSerializer(type(m), registry, conf), m) for m in (shop.OrderKey(number=number), value)]


def referring(registry, schema, schema_type, name, referred):
    subject = f"{schema_type}-{name}"
    registered = Schema(json.dumps(referred), schema_type)
    registry.register_schema(subject, registered)
    version = registry.lookup_schema(subject, registered).version
    return Schema(json.dumps(schema), schema_type, [SchemaReference(name, subject, version)])


def avro_records(registry, conf):
    from confluent_kafka.schema_registry.avro import AvroSerializer

    def record(name, **fields):
        return {"type": "record", "name": name, "namespace": "billing",
                "fields": [{"name": name, **field} for name, field in fields.items()]}

    key = AvroSerializer(registry, json.dumps(record("InvoiceKey", number={"type": "int"})), conf=conf)
    customer = record("Customer", city={"type": "string"})
    fields = {
        "id": {"type": "long"},
        "total": {"type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}},
        "issued_at": {"type": {"type": "long", "logicalType": "timestamp-millis"}},
        "due": {"type": {"type": "int", "logicalType": "date"}},
        "memo": {"type": ["null", "string"]},
        "customer": {"type": "billing.Customer"},
    }
    value = {"id": 2**53 + 1, "total": Decimal("-123456789012345678.90"), "issued_at": PLACED,
             "due": date(2024, 2, 29), "memo": None, "customer": {"city": "Köln"}}
    versions = [(fields, value),
                ({**fields, "region": {"type": "string", "default": "EU"}}, {**value, "memo": "paid", "region": "APAC"})]
    for number, (fields, value) in enumerate(versions):
        schema = referring(registry, record("Invoice", **fields), "AVRO", "billing.Customer", customer)
        yield (key, {"number": number}), (AvroSerializer(registry, schema, conf=conf), value)


def json_records(registry, conf):
    from confluent_kafka.schema_registry.json_schema import JSONSerializer

    def object_of(title, **properties):
        return {"$schema": "http://json-schema.org/draft-07/schema#", "title": title,
                "type": "object", "properties": properties}

    key = JSONSerializer(json.dumps(object_of("VisitKey", number={"type": "integer"})), registry, conf=conf)
    visit = object_of("Visit", page={"type": "string"}, seconds={"type": "number"}, clicks={"type": "integer"},
                      mobile={"type": "boolean"}, place={"$ref": "place.json"})
    schema = referring(registry, visit, "JSON", "place.json", object_of("Place", city={"type": "string"}))
    values = [{"page": "/thé", "seconds": 1.5, "clicks": 3, "mobile": True, "place": {"city": "Köln"}}, {"page": "/"}]
    for number, value in enumerate(values):
        yield (key, {"number": number}), (JSONSerializer(schema, registry, conf=conf), value)


def serialize(topic, record):
    (serialize_key, key), (serialize_value, value) = record
    headers = []
    key = serialize_key(key, SerializationContext(topic, MessageField.KEY, headers))
    value = serialize_value(value, SerializationContext(topic, MessageField.VALUE, headers))
    return key, value, headers


def main(brokers, registry_url, topic, format_name, strategy, framing):
    client_conf = {"url": registry_url, "timeout": 60}
    conf = {
        "subject.name.strategy": getattr(schema_registry, f"{strategy}_subject_name_strategy"),
        "schema.id.serializer": getattr(schema_registry, f"{framing}_schema_id_serializer"),
    }
    records = {"protobuf": protobuf_records, "avro": avro_records, "json": json_records}[format_name]
    if framing == "header":
        # A header holds a GUID, which srfake gives on a lookup but not on registration.
        for record in records(SchemaRegistryClient(client_conf), {"subject.name.strategy": conf["subject.name.strategy"]}):
            serialize(topic, record)
        conf["auto.register.schemas"] = False

    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    failures = []
    for record in records(SchemaRegistryClient(client_conf), conf):
        key, value, headers = serialize(topic, record)
        producer.produce(topic, value, key, partition=0, headers=headers,
                         on_delivery=lambda error, _: error and failures.append(error))
    if producer.flush(60) or failures:
        sys.exit(f"not delivered: {failures}")


if __name__ == "__main__":
    main(*sys.argv[1:])
