"""Giving each number and field that the model states its verdict. It uses no model.

`verdicts` gives each number its kind, `fields` has the stricter rule for a map's fields, and
`expressions` works out a binding.
"""
