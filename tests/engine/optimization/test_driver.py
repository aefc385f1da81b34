from steelyard_engine.search import Completed, advance_generator, drive, drive_nested


def collect_responses(requests):
    responses = []
    for request in requests:
        responses.append((yield request))  # noqa: PERF401 (a comprehension cannot yield)
    return responses


def test_advance_generator_returns_requests_then_final_value():
    generator = collect_responses(["a", "b"])
    results = [advance_generator(generator, response) for response in (None, 0, 1)]
    assert results == ["a", "b", Completed([0, 1])]


def test_drive_returns_value_of_generator_without_requests():
    assert drive(collect_responses([]), str) == []


def test_drive_nested_forwards_inner_requests():
    nested = drive_nested(collect_responses([2, 0, 3]), lambda n: collect_responses(range(n)))
    assert drive(nested, str) == [["0", "1"], [], ["0", "1", "2"]]
