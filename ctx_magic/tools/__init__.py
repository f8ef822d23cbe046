"""The fixed list of the model's tools. The tools of one family share a prefix."""

from __future__ import annotations

from ctx_magic.tools import agents, answers, browser, files, plan, python, search, shell

TOOLS = {
    tool.name: tool
    for tool in (
        files.file_read,
        files.file_write,
        files.file_edit,
        search.file_search,
        python.python_run,
        shell.shell_run,
        browser.browser_search,
        browser.browser_fetch,
        plan.plan_update,
        agents.agent_delegate,
        agents.agent_map,
        agents.agent_plan,
        agents.agent_remember,
        answers.context_summarize,
        answers.user_ask,
        answers.result_submit,
    )
}
