"""Pictures, tables and pages of episodes and results."""
