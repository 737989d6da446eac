from chats import call, result, user


def test_a_session_is_shown_ended_and_told_of(run, client):
    decided = "We decided to buy a crane, because lifting is slow."
    client.add_messages("yard", [user(decided), call("c1"), result("c1", "In stock.")])
    assert "not yet distilled" in run("sessions", "list").out
    assert "calls stock {}" in run("sessions", "show", "yard").out
    assert "Remembered" in run("sessions", "end", "yard").out
    run("remember", "Order the crane.", "--open-item")
    (item,) = client.memories(open_items=True)
    run("sessions", "clear", "yard")
    assert list(client.messages("yard")) == []
    assert f"Order the crane. [{item.id}]" in run("context").out
    assert "Closed" in run("memories", "close", item.id).out and client.start_context().open_items == []
