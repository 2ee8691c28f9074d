import json

from examples.hotpotqa import react, rewoo
from supervisor.batch import evaluate
from supervisor.testing import ScriptedModel

CASE = {
    "question": "Where is Keldmoor?",
    "answer": "The Far Isles",
    "supporting_facts": [["Keldmoor", 0]],
    "context": [["Port Ansel", ["A port near Keldmoor."]], ["Keldmoor", ["It is in Far Isles."]]],
}


def scripted_reader(request):
    """It answers rightly only once the paragraph has been shown to it."""
    assert "supporting_facts" not in str(request.messages)
    if "It is in Far Isles" in str(request.messages):
        return "Far Isles"
    search = {"tool": "wikipedia", "args": {"query": "Keldmoor"}}
    return {"steps": [{"id": "E1", **search}]} if request.purpose == "plan" else search


async def test_both_agents_must_search_for_the_paragraphs_of_the_published_form(tmp_path):
    (tmp_path / "dev.json").write_text(json.dumps([CASE]))
    asked = []
    model = ScriptedModel(lambda request: asked.append(request.agent) or scripted_reader(request))
    options = {"expected": "answer", "only": ["question"], "score": "f1", "model": model}
    standings = await evaluate([react, rewoo], "Answer.", tmp_path / "dev.json", **options)
    assert [standing.accuracy.value for standing in standings] == [1, 1]
    assert asked == ["react", "react", "rewoo", "rewoo"]
