import pytest
import trio

from subagents.models import Model, ModelError, Reply, Request
from subagents.models._retry import complete
from subagents.models._spec import resolve

REQUEST = Request("act", [])


class Flaky(Model):
    def __init__(self, failures, retries=2, **error):
        self.failures, self.retries, self.error, self.times = failures, retries, error, []

    async def complete(self, request):
        self.times.append(trio.current_time())
        if len(self.times) <= self.failures:
            raise ModelError(f"Down {self.failures}.", **self.error)
        return Reply("Hello.")


async def test_pauses_double_from_half_a_second_to_eight(autojump_clock):
    model, heard = Flaky(6, retries=6, retryable=True), []

    async def hear(error, _):
        heard.append(error)

    assert (await complete(model, REQUEST, hear)).text == "Hello."
    for attempt, longest in enumerate([0.5, 1, 2, 4, 8, 8]):
        assert 0.75 * longest <= model.times[attempt + 1] - model.times[attempt] <= longest
    assert len(heard) == 6


@pytest.mark.parametrize(
    ("error", "times"),
    [
        ({"retryable": True, "retry_after": 30}, [0, 30, 60]),
        ({"retryable": True, "retry_after": 121}, [0]),
        ({}, [0]),
    ],
)
async def test_it_gives_up_when_retries_are_spent_or_pointless(error, times, autojump_clock):
    model = Flaky(9, **error)
    with pytest.raises(ModelError, match=r"^Down"):
        await complete(model, REQUEST)
    assert model.times == times


async def test_a_list_retries_each_model_before_moving_on(autojump_clock):
    models = [Flaky(9, retryable=True), Flaky(9), Flaky(2, retryable=True), Flaky(0)]
    assert (await complete(resolve(models), REQUEST)).text == "Hello."
    assert [len(model.times) for model in models] == [3, 1, 3, 0]


async def test_a_list_that_fails_names_every_cause():
    with pytest.raises(ModelError, match=r"Down 8.*Down 9"):
        await complete(resolve([Flaky(8), Flaky(9)]), REQUEST)


async def test_an_overflow_is_neither_retried_nor_fallen_back_from():
    models = [Flaky(9, code="overflow", retryable=True), Flaky(0)]
    with pytest.raises(ModelError) as caught:
        await complete(resolve(models), REQUEST)
    assert (caught.value.code, [len(model.times) for model in models]) == ("overflow", [1, 0])
