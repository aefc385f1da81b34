"""Printing answers and explanations in the terminal."""

from collections import Counter
from collections.abc import Sequence

from steelyard.cli.display import console, create_table, print_message
from steelyard.formatting import format_rows, sanitize_text
from steelyard.labels import format_design_names, format_label, format_percent, format_verdict
from steelyard.session import Session
from steelyard.study_summary import format_share
from steelyard.types import Answer, Explanation


def print_answers(session: Session, answers: Sequence[Answer]) -> None:
    """Print a row for each option of each answer. Each person's answers are numbered from 1."""
    if not answers:
        print_message("There are no answers.")
        return
    options = [option for answer in answers for option in answer.query.options]
    names, rows = format_rows([option.outcomes or option.inputs for option in options])
    labels = (format_label(session, name) for name in names)
    table = create_table("", "Answer", "Option", "Verdict", *labels, left_aligned_count=3)
    remaining = zip(format_design_names(options), rows, strict=True)
    count_by_person: Counter[str] = Counter()
    for answer in answers:
        person = answer.query.person
        count_by_person[person] += 1
        title = sanitize_text(f"{person} {count_by_person[person]}".strip())
        for index in range(len(answer.query.options)):
            name, cells = next(remaining)
            verdict = format_verdict(answer, index)
            table.add_row("" if index else title, name or str(index + 1), verdict, *cells)
    console.print(table)


def print_explanation(session: Session, explanation: Explanation) -> None:
    """Print the explanation's sentences, and the importance of each objective."""
    print_message("\n".join(explanation.sentences))
    table = create_table("", "", "Importance (90% interval)", "Chance that it does not matter")
    for name, importance in explanation.importance.items():
        irrelevance = format_percent(explanation.irrelevance_probabilities[name])
        table.add_row(format_label(session, name), format_share(importance), irrelevance)
    if explanation.importance:
        console.print(table)
