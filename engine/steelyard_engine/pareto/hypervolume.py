"""The hypervolume indicator."""

import moocore
from torch import Tensor


def compute_hypervolume(
    signed_outcomes: Tensor,
    reference_point: Tensor,
    max_exact_objectives: int = 5,
    sample_count: int = 2**14,
) -> float:
    """Return the volume that `signed_outcomes` (N, m) dominate above `reference_point` (m,).

    For m > `max_exact_objectives`, it is estimated from `sample_count` directions.
    """
    losses = -signed_outcomes[(signed_outcomes > reference_point).all(-1)].cpu().numpy()
    reference_loss = -reference_point.cpu().numpy()
    if not len(losses):
        return 0.0
    if len(reference_point) <= max_exact_objectives:
        return float(moocore.hypervolume(losses, ref=reference_loss))
    return float(moocore.hv_approx(losses, ref=reference_loss, nsamples=sample_count))
