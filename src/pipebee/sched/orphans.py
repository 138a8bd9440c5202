"""The steps that run on after their tick has been killed. Each process of a run has its id in the environment."""

import contextlib
import time


def still_running(run_id: str, timeout_seconds: float) -> bool:
    """Whether any process of the run is left. They are all killed once one has outlived the task's timeout."""
    import psutil

    from pipebee.llm.spending.history import RUN_VARIABLE

    found = [
        process
        for process in psutil.process_iter(["environ", "create_time"])
        if (process.info["environ"] or {}).get(RUN_VARIABLE) == run_id
    ]
    if not any(time.time() - process.info["create_time"] > timeout_seconds for process in found):
        return bool(found)
    for process in found:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return False
