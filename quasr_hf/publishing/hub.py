"""Sending staged files to the Hub in one commit, once the repository's real visibility is known."""

import logging
from pathlib import PurePosixPath

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from quasr_hf.dataset.storage import SHARD_NAME
from quasr_hf.errors import QuasrError
from quasr_hf.publishing.upload import Upload

logger = logging.getLogger(__name__)

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write to the repository."


def is_repo_id(name: str) -> bool:
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return "/" in name


def require_repo_id(name: str) -> None:
    if not is_repo_id(name):
        raise QuasrError(f'"{name}" is not a Hub id. Write OWNER/NAME, in letters, digits, "-", "_" and ".".')


def send(upload: Upload, repo_id: str, public: bool) -> str:
    """Create the repository if need be, commit the upload, and return the repository's address."""
    if not (token := get_token()):
        raise QuasrError(f"No Hugging Face token was found, so nothing was sent. {_LOG_IN}")
    api = HfApi(token=token)
    try:
        return _commit(api, upload, repo_id, public)
    except QuasrError:
        raise
    except Exception as error:  # the client, its HTTP library and Xet each raise their own, by version
        raise QuasrError(_explain(error, repo_id, api.endpoint).replace(token, "(the token)")) from error


def _commit(api: HfApi, upload: Upload, repo_id: str, public: bool) -> str:
    kind, files = upload.repo_type, upload.files
    url = api.create_repo(repo_id, repo_type=kind, private=not public, exist_ok=True)
    # A repository that exists keeps its own visibility, whatever was asked for.
    _require_visibility(repo_id, public, is_private=bool(api.repo_info(repo_id, repo_type=kind).private))
    stale = [name for name in api.list_repo_files(repo_id, repo_type=kind) if _is_shard(name) and name not in files]
    operations: list[CommitOperationAdd | CommitOperationDelete] = [
        *(CommitOperationAdd(name, path) for name, path in files.items()),
        *(CommitOperationDelete(name) for name in stale),
    ]
    api.create_commit(repo_id, operations, repo_type=kind, commit_message=f"Upload the {kind} with quasr_hf")
    if stale:
        logger.warning(
            "Removed %s old shards. They stay in the repository's history: "
            "if they hold anything that was withdrawn, delete the repository and push again.",
            len(stale),
        )
    return str(url)


def _require_visibility(repo_id: str, public: bool, is_private: bool) -> None:
    if not public and not is_private:
        raise QuasrError(
            f"{repo_id} is public, so nothing was uploaded. Choose another name, make it private "
            "in its settings on the Hub, or pass --public."
        )
    if public and is_private:
        raise QuasrError(
            f"{repo_id} is private and stays so; nothing was uploaded. Opening it would also publish its "
            "history, which has not been checked. Choose a new name, drop --public, or make it public "
            "yourself in its settings on the Hub."
        )


def _is_shard(name: str) -> bool:
    path = PurePosixPath(name)
    return str(path.parent) == "data" and bool(SHARD_NAME.fullmatch(path.name))


def _explain(error: Exception, repo_id: str, endpoint: str) -> str:
    if not isinstance(error, HfHubHTTPError):
        cause = " ".join(str(error).split()) or type(error).__name__
        return f"The push to {endpoint} did not finish ({cause}). Check the connection, and push again."
    status = error.response.status_code
    reason = " ".join((error.server_message or error.response.reason_phrase).split())
    advice = _LOG_IN if status in (401, 403) else "Put that right or wait, and push again."
    return f"The Hub refused the push to {repo_id} ({status}: {reason}). {advice}"
