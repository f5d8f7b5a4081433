"""The OpenAI route, with the official client."""

import asyncio
import base64
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import bethink
from bethink.core.events import Delta, Recalled
from bethink.serve import User
from bethink.serve.openai import matching
from bethink.serve.openai.replies import ContentStream
from bethink.testing import ScriptedModel
from served import Chat, assistant, user, wait_until

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()

both_ways = pytest.mark.parametrize("stream", [False, True])


def conversations():
    return len({run.conversation for run in bethink.Store().runs()})


def test_the_agent_is_the_only_model(serve):
    client = serve(name="desk").client
    assert [model.id for model in client.models.list()] == ["desk"]
    assert client.models.retrieve("desk").id == "desk"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other")


@both_ways
def test_a_history_continues_its_conversation_on_another_server(serve, desk, stream):
    chat = Chat(serve(), stream=stream)
    assert chat.say("ship lamp") == "Shipped lamp."
    chat.served = serve(desk.agent(instructions="A new release."))
    assert "not made again" in chat.say("please ship lamp")
    assert chat.say("thanks") == "ship lamp | please ship lamp | thanks"
    assert (desk.effects, conversations()) == (["lamp"], 1)


def test_a_stream_ends_with_a_reason_and_the_usage(served):
    chat = Chat(served, stream=True, stream_options={"include_usage": True})
    chat.say("hello")
    first, *_, end, usage = chat.last
    assert (first.choices[0].delta.role, end.choices[0].finish_reason) == ("assistant", "stop")
    spent = bethink.Store().result(end.bethink["run"]).usage
    assert (usage.choices, usage.usage.total_tokens) == ([], spent.total_tokens)


@both_ways
@pytest.mark.parametrize("before", [[], ["refund rug"]], ids=["a message", "a decision"])
def test_duplicates_on_two_servers_do_the_work_once(serve, desk, stream, before):
    servers = serve(), serve()
    chat = Chat(servers[0])
    for text in before:
        chat.say(text)
    chats = [Chat(servers[n % 2], chat.messages, stream=stream) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        replies = set(pool.map(lambda one: one.say("approve" if before else "ship rug"), chats))
    assert replies == {chats[0].again()} == {"Refunded rug." if before else "Shipped rug."}
    assert (len(desk.effects), len(desk.model.prompts)) == (1, 2)


@both_ways
def test_a_retry_after_a_dropped_connection_joins_the_run(served, desk, stream):
    chat = Chat(served, stream=stream, timeout=0.3)
    with pytest.raises(Exception, match=r"timed out"):
        chat.say("slow lamp")
    desk.gate.set()
    del chat.options["timeout"]
    assert (chat.again(), desk.effects) == ("Shipped lamp.", ["lamp"])


def test_a_message_after_stop_follows_the_stopped_turn(served, desk):
    create = served.client.chat.completions.create
    with create(model="agent", messages=[user("slow lamp")], stream=True):
        desk.entered.wait(30)
    chat = Chat(served, [user("slow lamp"), assistant("")])
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(chat.say, "never mind")
        wait_until(lambda: any(one.task.cancelling() for one in served.app._tasks._tasks.values()))
        desk.gate.set()
        assert reply.result().endswith('slow(item="lamp") → Shipped lamp. | never mind')
    assert (desk.effects, conversations()) == (["lamp"], 1)


@both_ways
def test_a_model_outage_is_an_error_and_the_retry_resumes(served, desk, stream):
    desk.outages = 1
    chat = Chat(served, stream=stream)
    with pytest.raises(openai.APIError, match="the model is down") as raised:
        chat.say("ship lamp")
    assert raised.value.code == "model_error"
    assert (chat.again(), desk.effects) == ("Shipped lamp.", ["lamp"])


def test_a_turn_out_of_budget_says_so_and_can_be_followed(serve, desk):
    chat = Chat(serve(desk.agent(max_steps=1)))
    assert "(Stopped before finishing: " in chat.say("ship lamp")
    assert (chat.last.choices[0].finish_reason, chat.last.bethink["status"]) == ("length", "budget")
    assert "Shipped lamp." in chat.say("thanks") and conversations() == 1


@pytest.mark.parametrize(
    "naming",
    [
        lambda name: {"user": name},
        lambda name: {"extra_headers": {"X-Conversation-Id": name}},
        lambda name: {"extra_headers": {"X-OpenWebUI-Chat-Id": name}},
        lambda name: {"extra_headers": {"Idempotency-Key": name}},
        lambda name: {"extra_headers": {"X-User": name}},
    ],
)
def test_the_same_words_from_two_senders_are_two_requests(serve, desk, naming):
    served = serve(user=lambda request: request.headers.get("x-user", "somebody"))
    for name in ("kim", "lee", "kim"):
        assert Chat(served, **naming(name)).say("ship lamp") == "Shipped lamp."
    assert desk.effects == ["lamp", "lamp"]


def test_an_idempotency_key_is_for_one_request(served):
    key = {"Idempotency-Key": "k"}
    Chat(served, extra_headers=key).say("ship lamp")
    with pytest.raises(openai.ConflictError):
        Chat(served, extra_headers=key).say("ship rug")


def test_a_chat_that_begins_as_an_earlier_one_did_is_separate(served, desk):
    first, second = Chat(served), Chat(served)
    first.say("hi")
    first.say("ship lamp")
    second.say("hi")
    assert second.say("please ship lamp") == "Shipped lamp."
    assert first.say("bye") == "hi | ship lamp | bye"
    assert (desk.effects, conversations()) == (["lamp", "lamp"], 2)


def test_a_chat_that_repeats_another_word_for_word_is_asked_before_its_effect(served, desk):
    first, second = Chat(served), Chat(served)
    for chat in (first, second):
        chat.say("hi")
        chat.say("there")
        reply = chat.say("ship lamp")
    assert "A decision is needed" in reply == second.again() and desk.effects == ["lamp"]
    assert (second.say("approve"), desk.effects) == ("Shipped lamp.", ["lamp", "lamp"])


def test_a_chat_that_is_asked_the_same_question_has_its_own_answer(served, desk):
    for colour in ("red", "blue"):
        chat = Chat(served)
        chat.say("ask_user colour")
        chat.say(colour)
        chat.say(f"ship {colour}")
    assert not any("red" in message.text.split() for message in desk.model.prompts[-1])
    assert conversations() == 2


def test_a_late_duplicate_repeats_no_effect(served, desk):
    chat = Chat(served)
    for text in ("ship lamp", "ship rug", "bye"):
        chat.say(text)
    late = Chat(served)
    assert [late.say("ship lamp"), late.say("ship rug")] == ["Shipped lamp.", "Shipped rug."]
    assert desk.effects == ["lamp", "rug"]


def test_the_same_words_much_later_are_a_new_chat(served, desk, monkeypatch):
    Chat(served).say("ship lamp")
    monkeypatch.setattr(matching, "RETRY_SECONDS", 0)
    assert Chat(served).say("ship lamp") == "Shipped lamp."
    assert desk.effects == ["lamp", "lamp"]


@pytest.mark.parametrize("options", [{}, {"user": "kim"}])
@pytest.mark.parametrize(("decision", "count"), [("approve", 2), ("deny", 1)])
def test_an_edit_that_asks_for_the_same_effect_asks_the_person(
    served, desk, options, decision, count
):
    chat = Chat(served, **options)
    chat.say("hi")
    chat.say("ship lamp")
    edited = Chat(served, chat.messages[:2], **options)
    assert "A decision is needed" in edited.say("kindly ship lamp")
    edited.say(decision)
    assert edited.say("bye") == "hi | kindly ship lamp | bye"
    assert desk.effects == ["lamp"] * count


@pytest.mark.parametrize("options", [{}, {"user": "kim"}])
def test_a_chat_and_its_branches_recall_what_was_learnt_in_their_world(serve, desk, options):
    agent = desk.agent(memory="m")
    for item, world in [("vase", options), ("rug", {"user": "bo"})]:
        agent.run(f"kindly ship {item}", world=world)
    chat = Chat(served := serve(agent.replace(freeze_memory=True)), **options)
    chat.say("kindly ship lamp")
    chat.say("bye")
    Chat(served, chat.messages[:2], **options).say("kindly ship desk")
    branch, _, first = (bethink.Store().result(one.id) for one in bethink.Store().runs(3))
    for result in (first, branch):
        recalled = next(event for event in result.trace if isinstance(event, Recalled))
        assert [one.task for one in recalled.entries] == ["kindly ship vase"]


def test_regenerating_later_repeats_no_effect_unasked(served, desk, monkeypatch):
    chat = Chat(served)
    chat.say("hi")
    chat.say("ship lamp")
    monkeypatch.setattr(matching, "RETRY_SECONDS", 0)
    assert "A decision is needed" in chat.again()
    assert desk.effects == ["lamp"]


@pytest.mark.parametrize(("first", "count"), [("hi", 2), ("ship lamp", 1)])
def test_the_model_sees_an_edited_reply_and_effects_are_kept(served, desk, first, count):
    chat = Chat(served)
    chat.say(first)
    chat.messages[-1] = assistant("Arr, matey.")
    chat.say("go on")
    assert any("Arr, matey." in message.text for message in desk.model.prompts[-1])
    assert conversations() == count


def test_a_client_may_drop_old_messages_and_change_its_system_message(serve, desk):
    chat = Chat(serve(desk.agent(instructions=lambda context: "Ours.")))
    for turn, text in enumerate(["ship lamp", "b", "c", "d"]):
        kept = [one for one in chat.messages if one["role"] != "system"][-4:]
        chat.messages = [{"role": "system", "content": f"It is {turn} o'clock."}, *kept]
        reply = chat.say(text)
    assert (reply, conversations()) == ("ship lamp | b | c | d", 1)
    system = desk.model.prompts[-1][0].text
    assert system.startswith("Ours.") and "3 o'clock" in system and "2 o'clock" not in system


def test_a_named_chat_continues_though_its_messages_are_rewritten(served):
    chat = Chat(served, extra_headers={"X-Conversation-Id": "c"})
    chat.say("(retrieved context) hi")
    chat.messages[0] = user("hi")
    assert chat.say("bye") == "(retrieved context) hi | bye"


def test_a_history_from_elsewhere_is_imported(served):
    chat = Chat(served, [assistant("Welcome."), user("a"), assistant("b")])
    assert [chat.say("c"), chat.say("d"), conversations()] == ["a | c", "a | c | d", 1]


def test_images_and_files_reach_the_model(served, desk):
    notes = base64.b64encode(b"Height: 40 cm").decode()
    chat = Chat(served)
    chat.say(
        [
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
            {"type": "file", "file": {"filename": "notes.txt", "file_data": notes}},
        ]
    )
    sent = desk.model.prompts[-1][-1]
    assert [image.data for image in sent.images] == [PNG] and "Height: 40 cm" in sent.text
    chat.say([{"type": "text", "text": "thanks"}])
    assert conversations() == 1


@both_ways
@pytest.mark.parametrize(
    ("reply", "effects"),
    [
        ("Approve.", ["refund lamp"]),
        ("yes", ["refund lamp"]),
        ('edit: {"item": "rug"}', ["refund rug"]),
        ("deny: too late", []),
        ("yes, but only half", []),
        ("approve: only half", []),
        ("do not approve", []),
    ],
)
def test_only_a_whole_message_decides(served, desk, stream, reply, effects):
    chat = Chat(served, stream=stream)
    assert 'refund(item="lamp")' in chat.say("refund lamp")
    assert chat.say(reply) == chat.again()
    chat.say("approve")  # nothing is open any more
    assert (desk.effects, conversations()) == (effects, 1)


def test_an_approval_needs_the_question_to_have_been_shown(served, desk):
    Chat(served).say("refund lamp")
    for shown in ("Shall I say hello?", ""):
        Chat(served, [user("refund lamp"), assistant(shown)]).say("approve")
    assert desk.effects == []


def test_a_malformed_edit_leaves_the_question_open(served, desk):
    chat = Chat(served)
    chat.say("refund lamp")
    with pytest.raises(openai.BadRequestError, match="does not fit"):
        chat.say('edit: {"colour": "red"}')
    chat.messages.pop()
    assert chat.say("approve") == chat.again() == "Refunded lamp."
    assert (chat.say("bye"), desk.effects) == ("refund lamp | bye", ["refund lamp"])


def test_arguments_cannot_leave_their_code_block(served):
    question = Chat(served).say("refund ```\u202elamp")
    assert '````text\nrefund(item="```\\u202elamp")' in question


def test_a_user_who_may_not_approve_cannot(serve, desk):
    chat = Chat(serve(user=lambda request: User("kim", can_approve=False)))
    assert "Someone else" in chat.say("refund lamp")
    chat.say("approve")
    assert desk.effects == []


def test_a_question_is_answered_by_the_next_message(served):
    chat = Chat(served)
    assert chat.say("ask_user colour") == "Which colour?"
    assert "no" in chat.say("no")
    assert (chat.say("bye"), len(bethink.Store().runs())) == ("ask_user colour | bye", 2)


def test_a_doubt_is_settled_in_words(served, desk):
    chat = Chat(served)
    assert "**not happened**" in chat.say("flaky lamp")
    assert "parcel 7" in chat.say("happened: parcel 7")
    assert desk.effects == ["lamp"]


@both_ways
@pytest.mark.parametrize(
    "body",
    [
        {"messages": []},
        {"messages": [user(" ")]},
        {"messages": [user("a"), assistant("b")]},
        {"messages": [{"role": "wizard", "content": "a"}]},
        {"messages": [user([{"type": "image_url", "image_url": {"url": "http://127.0.0.1/a"}}])]},
        {"messages": [user([{"type": "file", "file": {"file_data": "not base64!"}}])]},
        {"messages": [user("a")], "n": 2},
        {"messages": [user("a")], "response_format": {"type": "json_object"}},
    ],
)
def test_a_bad_request_is_refused_in_openais_shape(served, body, stream):
    with pytest.raises(openai.BadRequestError) as raised:
        served.client.chat.completions.create(model="agent", stream=stream, **body)
    assert (raised.value.type, bethink.Store().runs()) == ("invalid_request_error", [])


class Typing(ScriptedModel):
    """Streams each reply, and then waits for `gate` before it ends."""

    def __init__(self, script, gate):
        super().__init__(script)
        self.gate = gate

    async def complete(self, prompt):
        completion = await super().complete(prompt)
        prompt.on_delta("text", completion.replies[0].text)
        await asyncio.to_thread(wait_until, self.gate.is_set)
        return completion


def test_text_is_streamed_before_the_reply_ends(serve, desk):
    answer, seen = "A long answer. " * 5 + "End.", ""
    client = serve(bethink.Agent(Typing([answer], desk.gate))).client
    for chunk in client.chat.completions.create(model="m", messages=[user("hi")], stream=True):
        if seen := seen + (chunk.choices[0].delta.content or ""):
            desk.gate.set()
    assert seen == answer


def test_a_rejected_answer_is_never_streamed(serve, desk):
    desk.gate.set()
    model = Typing(["The secret is out. " * 20, "No."], desk.gate)
    served = serve(bethink.Agent(model, check=lambda answer: "secret" not in answer))
    assert Chat(served, stream=True).say("hi") == "No."


@pytest.mark.parametrize(
    ("preamble", "sent"), [("One moment.", ""), ("x" * 300, "x" * 300 + "\n\n")]
)
def test_a_withdrawn_draft_is_dropped_or_left_as_a_paragraph(preamble, sent):
    content = ContentStream(hold=True)
    deltas = Delta("answer", preamble), Delta("withdrawn", preamble), Delta("answer", "Do")
    assert "".join(map(content.add, deltas)) + content.finish("Done.") == f"{sent}Done."
