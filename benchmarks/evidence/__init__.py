"""Scripts that measure harm, not speed, for the tables of the docs."""
