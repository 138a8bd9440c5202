"""Files of embedded models: from the Hugging Face cache, else downloaded."""

import fnmatch
import glob
import os
import sys
from collections.abc import Sequence

from pipebee.core.errors import UsageError, missing_extra
from pipebee.core.text import excerpt
from pipebee.llm import catalog

WAYS_OUT = "set a provider's key (such as ANTHROPIC_API_KEY), run `pipebee pull`, or try -m tiny"
_WAYS_TO_EMBED = "run `pipebee pull tiny` once online, or name another embedding model in AI_EMBED_MODEL"


def cached(repo: str, patterns: Sequence[str]) -> list[str]:
    """For each pattern, the first downloaded file that matches; empty unless all are there."""
    try:
        from huggingface_hub import constants
    except ImportError as error:
        raise missing_extra("local", error) from None

    # Read from the cache's documented layout: importing the download code takes a quarter of a second.
    snapshots = os.path.join(constants.HF_HUB_CACHE, "models--" + repo.replace("/", "--"), "snapshots")
    for snapshot in sorted(glob.glob(glob.escape(snapshots) + "/*"), key=os.path.getmtime, reverse=True):
        names = sorted(glob.glob("**", root_dir=snapshot, recursive=True))
        found = [matching(names, pattern) for pattern in patterns]
        if all(found):
            return [os.path.join(snapshot, matches[0]) for matches in found]
    return []


def matching(names: Sequence[str], pattern: str) -> list[str]:
    """The names that match, whatever their case, less the vision parts that lie beside a GGUF."""
    return [name for name in names if fnmatch.fnmatch(name.lower(), pattern.lower()) and "mmproj" not in name]


def fetch(repo: str, *choices: Sequence[str], may_download: bool = True) -> list[str]:
    """The files of the first choice of patterns that `repo` can meet, as `cached` gives them."""
    for patterns in choices:
        if paths := cached(repo, patterns):
            return paths
    if not may_download:
        raise UsageError(f"no model is set up; {WAYS_OUT}")
    import httpx2
    import huggingface_hub
    import huggingface_hub.utils

    if not sys.stderr.isatty():
        huggingface_hub.utils.disable_progress_bars()  # type: ignore[attr-defined]
    huggingface_hub.utils.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    try:
        names = sorted(huggingface_hub.list_repo_files(repo))
        for patterns in choices:
            found = [matching(names, pattern) for pattern in patterns]
            if all(found):
                # Last comes the first file that `cached` looks for, so that a broken download is not taken for whole.
                for name in reversed([name for matches in found for name in matches]):
                    huggingface_hub.hf_hub_download(repo, name)
                return cached(repo, patterns)
    except (OSError, ValueError, httpx2.HTTPError) as error:
        ways_out = _WAYS_TO_EMBED if repo == catalog.EMBEDDERS["local"].default_model else WAYS_OUT
        raise UsageError(f"cannot download {repo} ({excerpt(str(error), 120)}); {ways_out}") from None
    raise UsageError(f"{repo} has no file like {choices[0][0]}; name one of its quantizations, as in local:{repo}:Q8_0")
