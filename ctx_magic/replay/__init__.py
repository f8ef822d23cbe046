"""Doing recorded steps again without harm, and comparing what the model would see.

`player` runs or skips each step, `files` and `set_aside` handle its outputs, and `verdict` labels
the cell. `comparison` decides which differences mean nothing.
"""
