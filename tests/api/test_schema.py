"""Schemathesis, over every operation in the OpenAPI document. FUZZ_EXAMPLES=100 makes a long run of it."""

import os
from contextlib import suppress
from itertools import cycle, product

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from everwas import Client

schemathesis.serializer.alias("application/x-ndjson", "application/octet-stream")

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
QUICK = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 3)),
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def real_ids(client):
    """So that routes get past their 404."""
    memory = client.assert_fact("Ana", "lives_in", "Porto").memory
    client.link(memory.id, client.remember("Ana has left.").memory.id, type="contradicts")
    stored = client.add_documents([{"source_id": "a", "text": "Ana runs the pier."}])
    client.add_messages("chat", [{"role": "user", "content": "Hello."}])
    client.wait()
    return {
        **dict.fromkeys(("memories", "records"), memory.id),
        "documents": stored.documents[0].id,
        "runs": stored.run.id,
        "sessions": "chat",
        "entities": next(client.entities()).id,
        "conflicts": next(client.conflicts()).id,
        "categories": client.create_category("Travel", "Journeys").id,
        "repositories": client.add_code("shop", [{"path": "a.py", "text": "x = 1"}]).repository.id,
    }


def test_no_request_gives_a_500_or_a_reply_that_breaks_the_schema(configured, tmp_path):
    with configured(embedder="none") as service, service.http(key := service.new_key()) as http:
        ids, real = real_ids(Client(service.url, key)), cycle([True, True, False])
        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        operations = sorted(
            (each.ok() for each in schema.get_all_operations()), key=lambda each: each.method == "delete"
        )
        assert len(operations) >= 100

        def check(case):
            kind, admin = case.path.split("/")[2:3], "(admin)" in str(case.operation.tags) or case.path == "/metrics"
            if "{id}" in case.path and kind[0] in ids and next(real):
                case.path_parameters = {"id": ids[kind[0]]}
            if case.path == "/v1/folders" and isinstance(case.body, dict) and isinstance(case.body.get("path"), str):
                # Whatever it names, the service must not be set to read this machine.
                case.body["path"] = str(tmp_path / "folder") + case.body["path"].replace("/", "")
            if case.path == "/v1/models/{role}" and isinstance(case.body, dict):
                # Nor to call any host, or fetch any model.
                case.body["provider"] = "none"
            headers = {"Authorization": f"Bearer {service.admin_key if admin else key}"}
            case.call_and_validate(service.url, headers=headers, checks=CHECKS)

        for operation, mode in product(operations, schemathesis.GenerationMode):
            # A route with nothing to get wrong has no negative cases.
            with suppress(*[Unsatisfiable] * mode.is_negative):
                seed(7)(QUICK(given(operation.as_strategy(generation_mode=mode))(lambda case: check(case))))()
    assert "Traceback" not in service.log.read_text()
