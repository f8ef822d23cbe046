"""Giving each number and field that the model states its verdict. It uses no model."""
