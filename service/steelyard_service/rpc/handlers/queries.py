"""Handlers for queries and answers."""

from steelyard.v1 import service_pb2 as pb
from steelyard.v1.session_pb2 import Answer
from steelyard_service.rpc import long_poll
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.pagination import get_page
from steelyard_store.sessions import answers


def get_next_query(request: pb.NextQueryRequest, context: CallContext) -> pb.NextQueryResponse:
    response = long_poll.wait_for_result(
        request, context, lambda state: answers.get_next_query(state, request.person)
    )
    if response is not None:
        return response
    state = context.journal.load_state(request.session_id)
    if state.get_open_query(request.person):
        pending_reason = long_poll.PENDING_RUNS
    else:
        pending_reason = long_poll.get_pending_reason(context.journal, state.id)
    answer_count = len(state.get_person_state(request.person).answers)
    return pb.NextQueryResponse(pending=pending_reason, answer_count=answer_count)


def submit_answer(request: pb.SubmitAnswerRequest, context: CallContext) -> Answer:
    return answers.submit_answer(context.journal, request)


def add_comparison(request: pb.AddComparisonRequest, context: CallContext) -> Answer:
    return answers.add_comparison(context.journal, request)


def undo_answer(request: pb.UndoAnswerRequest, context: CallContext) -> Answer:
    return answers.undo_answer(context.journal, request)


def list_answers(request: pb.ListAnswersRequest, context: CallContext) -> pb.ListAnswersResponse:
    state = context.journal.load_state(request.session_id)
    listed_answers = list(state.get_person_state(request.person).answers)
    if request.all_people:
        listed_answers = sorted(state.answers, key=lambda item: item.create_time.ToNanoseconds())
    page, next_page_token = get_page(listed_answers, request)
    return pb.ListAnswersResponse(answers=page, next_page_token=next_page_token)
