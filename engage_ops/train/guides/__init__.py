"""Where the node scores that guide the views come from."""
