"""The agent loop, which is in `turns`, and its parts: requests, steps, reduction and budget.

`requests` retries, `budget` counts dollars, and `run_limits` asks or stops at a limit. `checks`
sends back the sentences that fail, and `answer` mends them.
"""
