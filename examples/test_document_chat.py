from examples.document_chat import chat
from tests.support import Recording, call


async def test_a_follow_up_sees_the_earlier_question_and_answer(tmp_path, capsys):
    (tmp_path / "bridge.txt").write_text("The Mill Bridge was built by the guild in 1802.")
    model = Recording([call("search", query="Mill Bridge"), "The guild.", "In 1802."])
    await chat(str(tmp_path), ["Who built the Mill Bridge?", "When?"], model)
    assert "by the guild" in model.told(1)
    assert [m["content"] for m in model.requests[2].messages[1:3]] == [
        "Who built the Mill Bridge?",
        "The guild.",
    ]
    assert capsys.readouterr().out.endswith("> When?\nIn 1802.\n")
