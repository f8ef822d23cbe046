"""The provider's web search, as a side request.

Its results come encrypted, and would be billed again on every turn. So they stay out of the
history, which gets only titles, addresses and snippets.
"""

from __future__ import annotations

import re
import time

from ctx_magic.context.exchange import text_block
from ctx_magic.context.request import Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Mask, Reply, Usage
from ctx_magic.loop.budget import BudgetSpent, charge
from ctx_magic.loop.requests import RunListener, priced
from ctx_magic.loop.run import Run
from ctx_magic.models.base import Transient
from ctx_magic.tools.host import Action

# The basic version. Later ones filter results through code execution, and are on fewer platforms.
TOOL = {"type": "web_search_20250305", "name": "web_search", "max_uses": 1}
INSTRUCTION = (
    "Search the web once, with the user's message as the query. Then give one short cited "
    "sentence from each of the five best results, and nothing else."
)
LARGE_SEARCH = Usage(written=30_000, searches=1)  # what is set aside from the budget
REPLY_TOKENS = 8000  # with the thinking that comes before it


def provider_search(run: Run, query: str) -> Reply | None:
    """Search the web, or return None if the provider has no search to offer.

    The reply's content is the hits. If the search failed, its `stop_detail` says why.
    """
    model = run.model
    if not model.profile.searches:
        return None
    run.approvals.require(Action("provider search", "Search the web, for a fee", query))
    messages = [{"role": "user", "content": [text_block(query)]}]
    request = Request([text_block(INSTRUCTION)], [TOOL], messages, Mask())
    listener, sent = RunListener(run, is_shown=False), time.time()
    prompt, token = (charge(u, model.dollars(u)) for u in (LARGE_SEARCH, Usage(output=1)))
    try:
        with run.budget.reserve(prompt, token, REPLY_TOKENS, run.stop) as granted:
            reply = None
            try:
                reply = _with_hits_only(model.send(request, granted, "low", listener))
            finally:
                if paid := reply or listener.broken_reply(granted):
                    run.record(priced(run, paid, request, sent, purpose="search"))
            return reply
    except BudgetSpent:
        raise AgentError("Too little of the budget is left for a search.") from None
    except Transient as fault:
        wait = f"in {fault.wait:g} s" if fault.wait else "later"
        raise AgentError(f"The search failed. {fault} Try again {wait}.") from None
    except AgentError as refusal:
        if re.search(r"web.search", str(refusal), re.IGNORECASE):
            return None
        raise


def _with_hits_only(reply: Reply) -> Reply:
    """Return the reply with its content reduced to titles, addresses and snippets."""
    blocks = reply.content
    results = [block["content"] for block in blocks if block["type"] == "web_search_tool_result"]
    snippets: dict[str, str] = {}
    for citation in (citation for block in blocks for citation in block.get("citations") or ()):
        snippets.setdefault(citation.get("url", ""), citation["cited_text"])
    hits: list[Json] = [
        {
            "type": "hit",
            "title": hit["title"],
            "url": hit["url"],
            "snippet": snippets.get(hit["url"], ""),
        }
        for result in results
        if isinstance(result, list)
        for hit in result
    ]
    errors = [result["error_code"] for result in results if isinstance(result, dict)]
    trouble = "" if len(results) > len(errors) else next(iter(errors), "none was made")
    return reply.model_copy(update={"content": hits, "stop_detail": trouble})
