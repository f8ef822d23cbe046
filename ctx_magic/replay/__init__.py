"""Doing recorded steps again without harm, and comparing what the model would see."""
