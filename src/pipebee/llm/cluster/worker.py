"""What runs on a worker: each request is sent through the worker's own address and key."""

import asyncio
import functools
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pipebee.core import __version__, limits
from pipebee.core.config import Config
from pipebee.core.errors import PipebeeError
from pipebee.llm import models
from pipebee.llm.replies import drain
from pipebee.llm.sending.endpoint import Endpoint
from pipebee.llm.spending.budget import Ledger
from pipebee.llm.spending.prices import ModelInfo, model_info
from pipebee.llm.types import Reply, Request

JOBS_VARIABLE = "PIPEBEE_WORKER_JOBS"

# Dask's own threads are as few as the cores, and a request only waits.
_threads = ThreadPoolExecutor(limits.MAX_JOBS)


@dataclass(frozen=True)
class WorkerInfo:
    """How a worker can serve a model."""

    version: str
    jobs: int
    model_info: ModelInfo


@dataclass(frozen=True)
class RunSettings:
    """All that a worker is told of a run."""

    run_id: str
    spec: str
    jobs: int | None


async def describe(run: RunSettings) -> WorkerInfo | PipebeeError:
    return await asyncio.get_running_loop().run_in_executor(_threads, _describe, run)


async def send(run: RunSettings, request: Request) -> Reply | PipebeeError:
    """Errors are returned, since Dask would log a raised one with the prompt."""
    return await asyncio.get_running_loop().run_in_executor(_threads, _send, run, request)


@functools.lru_cache(maxsize=16)
def _endpoint(run: RunSettings) -> Endpoint:
    """One for each run, so that a run sees the worker's configuration as it is now."""
    own_jobs = os.environ.get(JOBS_VARIABLE, "")
    config = Config()
    model = models.choose(config, "cluster", run.spec)
    jobs = models.jobs(config, model, int(own_jobs) if own_jobs.isdecimal() else run.jobs)
    return Endpoint(model, config, model_info(model, config, Ledger.open().store), jobs)


def _describe(run: RunSettings) -> WorkerInfo | PipebeeError:
    logging.getLogger("distributed.worker").addFilter(_is_worth_logging)
    try:
        endpoint = _endpoint(run)
        endpoint.transport()
        return WorkerInfo(__version__, endpoint.jobs, endpoint.info)
    except PipebeeError as error:
        return error


def _send(run: RunSettings, request: Request) -> Reply | PipebeeError:
    try:
        return drain(_endpoint(run).sender(request).chat(request, False))
    except PipebeeError as error:
        return error


def _is_worth_logging(line: logging.LogRecord) -> bool:
    return not str(line.msg).startswith("Run out-of-band function")
