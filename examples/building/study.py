"""Create or resume the session of a study, and run its initial designs."""

from pathlib import Path
from typing import Any

from steelyard import Client, Session
from steelyard.errors import FailedPreconditionError
from steelyard.integrations.building_energy import BuildingSimulator
from steelyard.specs import message_to_dict, read_spec


def open_study(
    client: Client, spec_path: Path, simulator: BuildingSimulator, budget: int | None
) -> Session:
    """Return the session for this spec and model, resuming an existing one with any budget."""
    spec = read_spec(spec_path)
    budget = budget or spec.simulator.budget
    if spec.simulator.speed != "slow" or not budget:
        raise FailedPreconditionError(f"{spec_path} needs `simulator: {{speed: slow, budget: N}}`.")
    # The session ID is a hash of the spec. Including the model's tag separates the runs of
    # different models, and a constant budget makes the ID independent of the actual budget.
    spec.name = f"{(spec.name or spec_path.stem)[:180]} (model {simulator.model_tag})"
    spec.simulator.budget = 1
    session = client.create_session(message_to_dict(spec), resume=True)
    simulator.bind_spec(session.message.spec)
    session.update(budget=budget)
    return session


def run_initial_designs(session: Session, simulator: BuildingSimulator, **run_options: Any) -> None:
    """Run the initial space-filling designs, so that the first query has enough candidates."""
    spec = session.message.spec
    budget = spec.simulator.budget
    initial_count = len(spec.variables) + len(spec.uncertainties) + 3
    if session.progress().finished < initial_count:
        session.update(budget=min(budget, initial_count))
        try:
            session.run_simulator(simulator, **run_options)
        finally:
            session.update(budget=budget)
