"""Sub-agents run the same loop as their parent, with their own journals and a shared budget.

`spawner` starts delegates and the planner. In `maps`, `scheduler` hands out the items and `worker`
answers one.
"""
