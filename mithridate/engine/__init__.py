"""Execution, storage, statistics and reporting, shared by every kind of audit."""
