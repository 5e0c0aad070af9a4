"""The main loop: lease one job, run it, report it."""

import logging
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import plan
import task
from api import ApiError, Json, Platform
from lease import Lease, LeaseLost


def serve(platform: Platform, root: Path, clis: dict[str, str]) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())  # WIRE-6: the job in hand is finished.
    capabilities = ["git-push", *(name for name in clis if shutil.which(clis[name]))]

    def announce() -> None:  # WIRE-2
        with suppress(ApiError):
            platform.post("heartbeat", capabilities=capabilities)
        timer = threading.Timer(60, announce)
        timer.daemon = True
        timer.start()

    root.mkdir(parents=True, exist_ok=True)
    announce()
    backoff = 1
    while not stop.is_set():
        try:
            jobs = platform.post("jobs/lease", max=1, capabilities=capabilities)["jobs"]
        except ApiError as error:  # WIRE-5
            logging.warning("%s", error)
            stop.wait(backoff)
            backoff = min(backoff * 2, 60)
            continue
        backoff = 1
        for job in jobs:
            try:
                _work(Lease(platform, job), job, root, clis)
            except (ApiError, LeaseLost) as error:
                logging.warning("job %s was not reported: %s", job["id"], error)
        if not jobs:
            stop.wait(1)


def _work(lease: Lease, job: Json, root: Path, clis: dict[str, str]) -> None:
    try:
        with lease.kept_alive():
            result = task.run(plan.parse(job), lease, root, clis)
    except Exception as error:  # No job may take the node down with it.
        logging.warning("job %s failed: %s", job["id"], error)
        _complete(lease, success=False, error=str(error)[:2000] or type(error).__name__)
        return
    logging.info("job %s %s", job["id"], result["status"])
    try:
        _complete(lease, success=True, result=result)
    except ApiError as error:
        if error.status != 400:
            raise
        _complete(lease, success=False, error="the platform refused the result")  # LEASE-5


def _complete(lease: Lease, **fields: object) -> Json:
    for delay in (1, 2, 4, 8):
        try:
            return lease.post("complete", **fields)
        except ApiError as error:
            if not error.transient:
                raise
            time.sleep(delay)
    return lease.post("complete", **fields)
