"""Queries, answers, menus and explanations."""

from collections.abc import Sequence

from steelyard import types
from steelyard.connection import PAGE_SIZE, iterate_pages, poll_until_ready
from steelyard.decoding import decode_explanation
from steelyard.encoding import (
    DesignSources,
    encode_inputs,
    encode_outcomes,
    encode_verdict,
    require_int32,
)
from steelyard.session_api.handle import SessionHandle
from steelyard.v1 import service_pb2 as pb
from steelyard.v1 import session_pb2
from steelyard.v1.prediction_pb2 import PredictChoiceProbabilitiesRequest


class PreferenceMethods(SessionHandle):
    """The methods that elicit a person's preferences, and report what was learned."""

    def next_query(self, timeout: float | None = None) -> types.Query | None:
        """Wait for the open query, and return it. If none is left, set `finished`; return None."""
        request = pb.NextQueryRequest(session_id=self.id, person=self.person)
        response = poll_until_ready(self.connection, "NextQuery", request, timeout)
        self.finished = response.finished
        return self.decoder.decode_query(response.query) if response.HasField("query") else None

    def submit_answer(
        self,
        query: types.Query,
        best: int | None = None,
        *,
        ranking: Sequence[int] | None = None,
        same: bool = False,
        skip: bool = False,
    ) -> types.Answer:
        """Store an answer durably, and return it.

        Pass exactly one of: the index of the `best` option, a `ranking` of all indices with the
        best first, `same` for a tie, or `skip`.
        """
        verdict = encode_verdict(best, ranking, same=same, skip=skip)
        request = pb.SubmitAnswerRequest(query_id=query.id, verdict=verdict)
        return self.decoder.decode_answer(self._call_once("SubmitAnswer", request))

    def add_comparison(
        self,
        options: DesignSources,
        best: int | None = None,
        *,
        ranking: Sequence[int] | None = None,
        same: bool = False,
    ) -> types.Answer:
        """Store an answer about the caller's `options`, and return it.

        Each of the two to four options is a `Design`, or a dict with the outcome of every
        objective; if the utility is over decisions, with the value of every variable. The verdict
        is that of `submit_answer`.
        """
        request = pb.AddComparisonRequest(
            person=self.person,
            options=self._encode_options(options),
            verdict=encode_verdict(best, ranking, same=same),
        )
        return self.decoder.decode_answer(self._call_once("AddComparison", request))

    def undo(self, query: types.Query | None = None) -> types.Answer:
        """Retract the answer to `query`, or the latest one, and return it. Its query reopens."""
        request = pb.UndoAnswerRequest(person=self.person, query_id=query.id if query else "")
        return self.decoder.decode_answer(self._call_once("UndoAnswer", request))

    def answers(self, *, all_people: bool = False) -> types.AnswerList:
        """Return the unretracted answers of this person, or of `all_people`, oldest first."""
        request = pb.ListAnswersRequest(
            session_id=self.id, person=self.person, all_people=all_people, page_size=PAGE_SIZE
        )
        pages = iterate_pages(self.connection, "ListAnswers", request)
        return types.AnswerList(
            self.decoder.decode_answer(answer) for page in pages for answer in page.answers
        )

    def get_menu(
        self, size: int = 4, timeout: float | None = None, *, joint: str = ""
    ) -> types.Menu:
        """Return up to `size` recommended designs.

        `joint` aggregates the utilities of everyone who answered: "mean" or "worst_off".
        """
        request = pb.GetMenuRequest(
            session_id=self.id, person=self.person, size=require_int32(size, "size"), joint=joint
        )
        response = poll_until_ready(self.connection, "GetMenu", request, timeout)
        return self.decoder.decode_menu(response.menu)

    def explain(
        self, currency: str = "", timeout: float | None = None, *, joint: str = ""
    ) -> types.Explanation:
        """Return a summary of the utility of this person or, with `joint`, of the group.

        `currency` names the objective in which exchange rates count, by default the first.
        """
        request = pb.ExplainRequest(
            session_id=self.id, person=self.person, currency=currency, joint=joint
        )
        response = poll_until_ready(self.connection, "Explain", request, timeout)
        return decode_explanation(response.explanation)

    def predict_choice_probabilities(
        self, options: DesignSources, timeout: float | None = None
    ) -> list[float]:
        """Return the probability that this person chooses each of `options`. They sum to 1."""
        request = PredictChoiceProbabilitiesRequest(
            session_id=self.id,
            person=self.person,
            options=self._encode_options(options),
        )
        response = poll_until_ready(self.connection, "PredictChoiceProbabilities", request, timeout)
        return list(response.probabilities)

    def _encode_options(self, options: DesignSources) -> list[session_pb2.Design]:
        if self.message.spec.preferences.utility_over == "decisions":
            return encode_inputs(options, self.decoder.input_names, "options")
        return encode_outcomes(options, self.decoder.objective_names)
