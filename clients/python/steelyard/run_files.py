"""The columns that Steelyard adds to files of runs and designs, and reads again on import."""

from enum import StrEnum


class RunColumn(StrEnum):
    """A header of ours. `names.get_reserved_header` extends it if the user has taken the name."""

    EVALUATION = "evaluation"
    SESSION = "session"
    STATE = "state"
    FAILURE = "failure"
    EXCLUDED = "excluded"
    EXCLUSION_REASON = "exclusion_reason"
    NOTES = "run_notes"
    START_TIME = "run_start_time"
    SECONDS = "run_seconds"
    HOST = "run_host"
    OUTPUT_DIRECTORY = "run_output_directory"
    ATTEMPT = "run_attempt"
    MODEL_TAG = "model_tag"
    PREDICTED = "predicted"
    NONDOMINATED = "nondominated"
    FEASIBLE = "feasible"


# In a list of designs, ends the header of an output whose name an objective's formula has taken.
RAW_OUTPUT_SUFFIX = " (raw output)"
