"""What runs on a worker: each request is sent through the worker's own address and key."""

import asyncio
import functools
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pipebee.core import __version__, limits
from pipebee.core.errors import PipebeeError
from pipebee.llm.client import Client, Settings, drain
from pipebee.llm.spending.prices import ModelInfo
from pipebee.llm.types import Reply, Request

JOBS_VARIABLE = "PIPEBEE_WORKER_JOBS"

# Dask's own threads are as few as the cores, and a request only waits.
_threads = ThreadPoolExecutor(limits.MAX_JOBS)


@dataclass(frozen=True)
class Offer:
    """How a worker can serve a model."""

    version: str
    jobs: int
    facts: ModelInfo


@dataclass(frozen=True)
class Terms:
    """All that a worker is told of a run."""

    run_id: str
    spec: str
    jobs: int | None


async def offer(terms: Terms) -> Offer | PipebeeError:
    return await asyncio.get_running_loop().run_in_executor(_threads, _offer, terms)


async def send(terms: Terms, request: Request) -> Reply | PipebeeError:
    """Errors are returned, since Dask would log a raised one with the prompt."""
    return await asyncio.get_running_loop().run_in_executor(_threads, _send, terms, request)


@functools.lru_cache(maxsize=16)
def _client(terms: Terms) -> Client:
    """One for each run, so that a run sees the worker's configuration as it is now."""
    own_jobs = os.environ.get(JOBS_VARIABLE, "")
    return Client("cluster", Settings(terms.spec, jobs=int(own_jobs) if own_jobs.isdecimal() else terms.jobs))


def _offer(terms: Terms) -> Offer | PipebeeError:
    logging.getLogger("distributed.worker").addFilter(_is_news)
    try:
        client = _client(terms)
        model = client.model()
        client.endpoint(model).transport()
        return Offer(__version__, client.jobs(model), client.model_info(model))
    except PipebeeError as error:
        return error


def _send(terms: Terms, request: Request) -> Reply | PipebeeError:
    try:
        client = _client(terms)
        return drain(client.endpoint(client.model()).sender(request).exchange(request, False))
    except PipebeeError as error:
        return error


def _is_news(line: logging.LogRecord) -> bool:
    return not str(line.msg).startswith("Run out-of-band function")
