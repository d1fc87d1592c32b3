"""Settings, and how a user's choices, the presets and the defaults combine into them."""
