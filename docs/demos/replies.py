"""The calls that the demos' replies have in common."""

from tests.support.endpoint import call


def plan(items, done):
    statuses = ["done"] * done + ["doing"] + ["todo"] * len(items)
    pairs = zip(items, statuses, strict=False)
    return call("plan_update", items=[{"text": text, "status": status} for text, status in pairs])


def python(code):
    return call("python_run", code=code)
