from everwas_services import demo


def test_the_demo_answers_alike_and_changes_nothing_the_second_time(client):
    def load():
        assert any("Bergen" in hit.text for hit in demo.load_and_ask(client).hits)
        answers = [reply.hits[0].text for reply in demo.ask_now_and_then(client)]
        assert answers == ["Gangway runs on Android tablets.", "Gangway runs on Windows laptops."]
        histories = [client.history(memory.id) for memory in client.memories(include_retired=True)]
        return client.status(), [(len(each.versions), each.duplicates) for each in histories]

    assert load() == load()
