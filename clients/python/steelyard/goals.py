"""The SDK's only conversion from an objective's goal to a sign."""

from steelyard.v1.spec_pb2 import Objective


def compute_loss(objective: Objective, outcome: float) -> float:
    """Return `outcome` on a scale where smaller is better. The goal "none" always gives 0."""
    loss_by_goal = {
        "minimize": outcome,
        "maximize": -outcome,
        "target": abs(outcome - objective.target),
    }
    return loss_by_goal.get(objective.goal, 0.0)
