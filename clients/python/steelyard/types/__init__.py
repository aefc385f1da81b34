"""The values that the SDK returns. All numbers are in the user's own units and signs."""

from steelyard.types.aliases import FilePath, SimulatorFunction, Values
from steelyard.types.analyses import Analysis, ConditionalFront, RobustDesign, SensitivityIndices
from steelyard.types.changes import HistoryEntry, HistoryList, SessionChange
from steelyard.types.designs import Design, DesignList, Estimate, PredictionList
from steelyard.types.preferences import (
    Advice,
    Answer,
    AnswerList,
    Explanation,
    Menu,
    Merit,
    Query,
)
from steelyard.types.runs import Evaluation, EvaluationList, LeasedRun, Progress, RunMetadata

__all__ = [
    "Advice",
    "Analysis",
    "Answer",
    "AnswerList",
    "ConditionalFront",
    "Design",
    "DesignList",
    "Estimate",
    "Evaluation",
    "EvaluationList",
    "Explanation",
    "FilePath",
    "HistoryEntry",
    "HistoryList",
    "LeasedRun",
    "Menu",
    "Merit",
    "PredictionList",
    "Progress",
    "Query",
    "RobustDesign",
    "RunMetadata",
    "SensitivityIndices",
    "SessionChange",
    "SimulatorFunction",
    "Values",
]
