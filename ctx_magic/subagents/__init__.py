"""Sub-agents run the same loop as their parent, with their own journals and a shared budget."""
