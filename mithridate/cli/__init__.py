"""Typer commands: parse, call the Python API, print. Heavy imports wait until a command runs."""
