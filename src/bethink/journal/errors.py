"""The errors that every store raises in the same words."""

from bethink.core.errors import StoreError


def busy(run_id: str) -> StoreError:
    return StoreError(f"run {run_id!r} is running now, in this process or another")


def fenced(run_id: str) -> StoreError:
    return StoreError(f"run {run_id!r} was taken over or deleted meanwhile")


def missing(run_id: str, store: object) -> StoreError:
    return StoreError(f"there is no run {run_id!r} in {store}")


def continued(run_id: str, follower: str) -> StoreError:
    return StoreError(f"run {follower!r} continues {run_id!r}; delete them together")
