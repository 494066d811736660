"""Device protocols, real drivers, simulated twins, the plan and the orchestrator."""
