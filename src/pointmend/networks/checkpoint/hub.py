"""Model files on the Hugging Face Hub, named ``hf://OWNER/NAME[@REVISION][/FILE]``."""

from pathlib import Path

from pointmend.errors import InputError
from pointmend.utils.error_context import prefix_input_errors
from pointmend.utils.extras import check_extra, suppress_logged_warnings

HUB_PREFIX = "hf://"
DEFAULT_FILE_NAME = "model.safetensors"


def download_model(uri: str) -> Path:
    """Download one file into the cache of ``huggingface_hub``, unless it is current there.

    Args:
        uri: ``hf://OWNER/NAME[@REVISION][/FILE]``. The default file is ``model.safetensors``.

    Returns:
        The cached file. If the Hub is unreachable, it is the version that was downloaded last.

    Raises:
        InputError: The URI is invalid, or the file can neither be downloaded nor is cached.
    """
    with prefix_input_errors(uri):
        check_extra("hub", "huggingface_hub")
    import huggingface_hub
    from huggingface_hub import errors

    try:
        location = huggingface_hub.parse_hf_uri(uri.removesuffix("/"))
    except errors.HfUriError as error:
        raise InputError(f"{uri}: expected {HUB_PREFIX}OWNER/NAME[@REVISION][/FILE]") from error
    file_name = location.path_in_repo or DEFAULT_FILE_NAME
    try:
        # They log each retry and each request.
        with suppress_logged_warnings("huggingface_hub"), suppress_logged_warnings("httpx2"):
            path = huggingface_hub.hf_hub_download(
                location.id, file_name, repo_type=location.type, revision=location.revision
            )
    except Exception as error:  # its HTTP client and its Xet client each have their own types
        raise InputError(f"{uri}: {_describe_failure(error, file_name)}") from error
    return Path(path)


def _describe_failure(error: Exception, file_name: str) -> str:
    """Return the cause of a failed download of ``file_name``, in one line."""
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return "the repository is gated; request access on its page, and set HF_TOKEN"
        case errors.RepositoryNotFoundError():
            return "no such repository; for a private one, set HF_TOKEN"
        case errors.RevisionNotFoundError():
            return "the repository has no such revision"
        case errors.RemoteEntryNotFoundError():
            return f"the repository has no {file_name}; use {HUB_PREFIX}OWNER/NAME/FILE"
        case errors.LocalEntryNotFoundError():
            cause = " ".join(str(error.__cause__ or error).split())
            return f"{file_name} is not in the cache, and the download failed: {cause}"
    return f"the download failed: {' '.join(str(error).split()) or type(error).__name__}"
