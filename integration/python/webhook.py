"""A kopf webhook that knows nothing of the proxy. It reports its caller in a warning."""

import os
from collections.abc import Mapping
from typing import Any

import kopf


@kopf.on.startup()
def listen(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        port=int(os.environ["PORT"]),
        certfile=os.environ["CERT_FILE"],
        pkeyfile=os.environ["KEY_FILE"],
    )


def header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")


@kopf.on.validate("configmaps", id="validate")
def validate(name: str | None, headers: Mapping[str, str], warnings: list[str], **_: Any) -> None:
    if name == "forbidden":
        raise kopf.AdmissionError("kopf: that name is forbidden")
    subject, authorization = header(headers, "x-webhook-auth-subject"), header(headers, "authorization")
    warnings.append(f'kopf saw {subject}, authorization="{authorization}"')


@kopf.on.mutate("configmaps", id="mutate")
def mutate(patch: kopf.Patch, headers: Mapping[str, str], **_: Any) -> None:
    patch.metadata.annotations["mutated-through"] = header(headers, "x-webhook-auth-configuration")
