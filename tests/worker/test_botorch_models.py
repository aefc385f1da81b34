"""A session's models as BoTorch models, from a client and from an exported file."""

import pandas as pd
import pytest
import torch

from steelyard import errors
from steelyard_worker.botorch_models import load_botorch_models
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.helpers.studies import make_study_spec


@pytest.fixture
def client(services_by_backend):
    return services_by_backend["sqlite"].owner_client


def test_surrogate_matches_predictions_of_service(client, tmp_path):
    variables = [{"name": "x", "low": 0, "high": 2}, {"name": "metal", "choices": ["tin", "lead"]}]
    session = client.create_session(make_study_spec(0, variables=variables))
    runs = pd.DataFrame([{"x": x / 3, "metal": m} for x in range(7) for m in ("tin", "lead")])
    session.import_runs(runs.assign(f=runs.x**2 + (runs.metal == "lead"), g=3 - runs.x))
    client.export_session(session.id, tmp_path / "study.steelyard")
    inputs = {"x": 1.5, "metal": "lead"}
    expected_outcomes = session.predict_outcomes(inputs).outcomes
    assert expected_outcomes == pytest.approx({"f": 3.25, "g": 1.5}, abs=0.05)

    for source in (session, tmp_path / "study.steelyard"):
        models = load_botorch_models(source)
        assert models.input_names == ["x", "metal"]
        assert models.bounds.tolist() == [[0, 0], [2, 1]]
        means = models.surrogate.posterior(models.encode_inputs([inputs])).mean[0].tolist()
        actual_outcomes = dict(zip(models.output_names, means, strict=True))
        assert actual_outcomes == pytest.approx(expected_outcomes, rel=1e-3)
    with pytest.raises(errors.InvalidArgumentError, match='"metal" must be one of tin, lead'):
        models.encode_inputs([{"x": 1, "metal": "gold"}])


def test_utility_follows_answers_and_is_differentiable(client):
    session = client.create_session(TABLE_SPEC, make_design_table(30))
    answer_queries(session, 6, lambda outcomes: -outcomes["cost"])
    models = load_botorch_models(session)
    assert (models.surrogate, models.objective_names) == (None, ["cost", "comfort", "energy"])
    outcomes = torch.tensor(
        [[1300, 3, 800], [2700, 8, 550]], dtype=torch.float64, requires_grad=True
    )
    cheap_utility, costly_utility = models.utility.posterior(outcomes).mean[:, 0]
    assert cheap_utility > costly_utility
    costly_utility.backward()
    assert outcomes.grad[1, 0] < 0
    with pytest.raises(errors.NotFoundError, match='no person "ada"'):
        load_botorch_models(session, person="ada")
