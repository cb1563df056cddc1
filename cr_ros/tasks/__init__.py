"""The agents that the episode loop runs."""
