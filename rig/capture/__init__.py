"""The orchestrator: from a plan and a rig to an item's views on disk."""
