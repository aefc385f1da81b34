"""The commands `designs`, `predict`, `sensitivity`, `robust` and `cancel`."""

from pathlib import Path
from typing import Any

import click

from steelyard.cli import options
from steelyard.cli.app import app
from steelyard.cli.json_output import print_json
from steelyard.cli.lookup import resolve_session
from steelyard.cli.options import create_assignment_option, create_float_option, create_int_option


@app.register_command("Analyze", "designs")
@options.session_argument
@options.json_option
def list_designs(session_reference: str, as_json: bool) -> None:
    """List the designs that no other beats."""
    session = resolve_session(session_reference)
    designs = session.list_designs()
    if as_json:
        print_json({"designs": designs, **vars(designs)})
    else:
        from steelyard.cli import study_display

        study_display.print_designs(session, designs)


@app.register_command("Analyze", "predict")
@options.session_argument
@options.design_options
@options.json_option
def predict_outcomes(
    session_reference: str,
    assignments: list[str],
    table_path: Path | None,
    as_json: bool,
    **table_format: Any,
) -> None:
    """Say what your own designs would achieve."""
    from steelyard.cli import display
    from steelyard.cli.assignments import read_designs

    session = resolve_session(session_reference)
    designs = session.predict_outcomes(read_designs(session, assignments, table_path, table_format))
    if as_json:
        print_json(designs)
    else:
        display.print_predictions(session, designs)


@app.register_command("Analyze", "sensitivity")
@options.session_argument
@options.json_option
def show_sensitivity(session_reference: str, as_json: bool) -> None:
    """Say which variables and uncertainties matter to each objective."""
    session = resolve_session(session_reference)
    indices = session.compute_sensitivity_indices()
    if as_json:
        print_json(
            {key: {name: x._asdict() for name, x in row.items()} for key, row in indices.items()}
        )
    else:
        from steelyard.cli import study_display

        study_display.print_sensitivity(session.refresh(), indices)


@app.register_command("Analyze", "robust")
@options.session_argument
@click.option(
    "--by",
    "order_by",
    default="coverage",
    help="coverage (the default), mean_rank, proximity, mean_outcomes, worst_case, cvar, "
    "var_hypervolume, feasibility, expected_utility or utility_cvar.",
)
@click.option("--objective", default="", help="The one to order by, for cvar and the like.")
@create_float_option("--top", "top_percent", default=10.0, help="The percentage of designs shown.")
@create_float_option("--risk-level", default=0.9, help="For CVaR and VaR.")
@create_assignment_option("--at", "conditions", help="Show the front at these conditions.")
@create_assignment_option("--origin", help="Measure proximity from here.")
@create_int_option("--designs", "design_count", minimum=1, default=256, help="How many to sample.")
@create_int_option(
    "--scenarios", "scenario_count", minimum=1, default=128, help="How many to sample."
)
@options.person_option
@options.json_option
def analyze_robustness(
    session_reference: str, conditions: dict[str, Any], person: str, as_json: bool, **settings: Any
) -> None:
    """Say which designs stay good when conditions change."""
    session = resolve_session(session_reference, person)
    analysis = session.robust_analysis(conditions=[conditions] if conditions else [], **settings)
    if as_json:
        print_json(analysis)
    else:
        from steelyard.cli import study_display

        study_display.print_analysis(session, analysis, settings["order_by"])


@app.register_command("Analyze", "cancel")
@options.session_argument
def cancel_analyses(session_reference: str) -> None:
    """Stop the session's analyses."""
    session = resolve_session(session_reference)
    session.cancel_operation()
    print(f"Canceled any analysis of {session.id}.")
