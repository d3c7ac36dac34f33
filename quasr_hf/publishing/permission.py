"""Whether a dataset, or a model trained on it, may be pushed."""

from collections.abc import Mapping
from typing import Any

from quasr_hf.errors import QuasrError


def require_permission(access: Mapping[str, Any], public: bool, subject: str, settings: str, remedy: str) -> None:
    """Refuse unless a statement like `OpenedDataset.access` allows the push.

    `subject` names the data, `settings` its corpus.yaml, and `remedy` is the way to do without closed items.
    """
    if public and access["closed"]:
        raise QuasrError(
            f"{subject} holds closed material, which is never made public: {', '.join(access['closed'])}. "
            f'List it under "exclude" in {settings}, then {remedy}.'
        )
    if access["blocked"]:
        raise QuasrError(
            f"{subject} holds closed material: {', '.join(access['blocked'])}. List it under "
            f'"exclude" in {settings}, then {remedy}. Or, if you may keep it in a private repository, '
            'list it under "access: allow_closed".'
        )
    if public and not access["rights"].strip():
        raise QuasrError(
            f'{subject} has the access level "{access["level"]}" and no statement of your right to publish. '
            f'Drop --public, or say who permitted it under "access: rights" in {settings}.'
        )


def describe_permission(name: str, access: Mapping[str, Any]) -> str:
    allowed = f" Closed, and allowed by corpus.yaml: {', '.join(access['closed'])}." * bool(access["closed"])
    return f"Access to {name}: {access['level']}. Licence: {access['licence'] or 'none stated'}.{allowed}"


def own_words(access: Mapping[str, Any]) -> list[str]:
    return [access[key] for key in ("rights", "licence", "citation")]
