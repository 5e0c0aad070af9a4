"""Holding the lease on one job (section 4)."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from api import ApiError, Json, Platform


class LeaseLost(Exception):
    """The job must stop and publish nothing."""


class Lease:
    def __init__(self, platform: Platform, job: Json) -> None:
        self.platform = platform
        self.route = f"jobs/{job['id']}"
        self._generation = job["leaseGeneration"]
        self._expiry = datetime.fromisoformat(job["leaseExpiresAt"]).timestamp()
        self._cancelled = False
        self._stale = False

    def post(self, action: str, **fields: object) -> Json:
        """Call a route that carries the generation, which is never used after a 409 (LEASE-4)."""
        if not self._stale:
            try:
                route = f"{self.route}/{action}"
                return self.platform.post(route, leaseGeneration=self._generation, **fields)
            except ApiError as error:
                if error.status != 409:
                    raise
                self._stale = True
        raise LeaseLost("the lease is stale")

    def check(self) -> None:
        """Raise unless the job is still ours, going by the last renewal."""
        if self._cancelled:
            raise LeaseLost("the job was cancelled")
        if self._stale or time.time() > self._expiry - 8:  # LEASE-1
            raise LeaseLost("the lease has ended")

    def renew(self) -> None:
        try:
            job = self.post("heartbeat")["job"]
            self._expiry = datetime.fromisoformat(job["leaseExpiresAt"]).timestamp()
        except ApiError as error:
            if error.status == 401:  # LEASE-3
                self._cancelled = True
        self.check()

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        done = threading.Event()

        def keep_renewing() -> None:
            with suppress(LeaseLost):  # The job's own thread finds out through `check`.
                while not done.wait(max(5, (self._expiry - time.time()) / 3)):
                    self.renew()

        thread = threading.Thread(target=keep_renewing)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
