"""What a step read and changed, and whether two results say the same."""
