"""Trimming the history, and sessions."""

from agent_support import prompt_of, said_in, stored
from hypothesis import given
from hypothesis import strategies as st
from scripted_openai import Calls

from keepwell.agent.model import trimmed

# Each turn is a list of steps, and each step a number of parallel calls.
TURNS = st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=1, max_size=8)


def _turn(number, steps):
    messages = [{"role": "user", "content": f"question {number}"}]
    for step, count in enumerate(steps):
        ids = [f"{number}-{step}-{call}" for call in range(count)]
        messages.append({"role": "assistant", "tool_calls": [{"id": id} for id in ids]})
        messages += [{"role": "tool", "tool_call_id": id, "content": "result"} for id in ids]
    return [*messages, {"role": "assistant", "content": f"answer {number}"}]


@given(TURNS, st.lists(st.integers(0, 60), max_size=3), st.integers(1, 40))
def test_trimming_keeps_system_messages_and_as_many_whole_turns_as_fit(shape, system_places, most):
    turns = [_turn(number, steps) for number, steps in enumerate(shape)]
    messages, system = [message for turn in turns for message in turn], {"role": "system", "content": "rule"}
    for place in system_places:
        messages.insert(place, system)
    expected = turns.pop()
    while turns and len(system_places) + len(turns[-1]) + len(expected) <= most:
        expected = turns.pop() + expected
    assert trimmed(messages, most) == [system] * len(system_places) + expected


def test_long_turns_are_dropped_even_if_they_are_few():
    long, short = [{"role": "user", "content": "x" * 70_000}], _turn(1, [1])
    assert trimmed(long + short, 40) == short
    assert trimmed(short + long, 40) == long


async def test_a_long_chat_sends_a_short_and_valid_history(model, new_agent):
    async with new_agent(max_messages=8) as agent:
        agent.history.append({"role": "system", "content": "Always rhyme."})
        for number in range(4):
            model.say(Calls(("list_checkpoints", {}), ("memory_stats", {})), f"answer {number}")
            await agent.ask(f"question {number}")
    assert all(len(request["messages"]) <= 8 and "Always rhyme." in prompt_of(request) for request in model.chats)
    assert said_in(model.chats[-2])[0] == "question 2"


async def test_a_named_session_resumes_with_its_summary_and_without_tool_results(model, new_agent):
    model.say(Calls(("memory_stats", {})), "Paris.", "Two million.")
    async with new_agent(session="trip") as agent:
        await agent.ask("Capital of France?")
        await agent.call("summarize_session", session="trip", summary="They plan a trip.")
    async with new_agent(session="trip") as agent:
        await agent.ask("How many live there?")
        assert await stored(agent, memory_type="episodic", author="helper") == ["Paris.", "Two million."]
    assert said_in(model.chats[-1]) == ["Capital of France?", "Paris.", "How many live there?"]
    assert prompt_of(model.chats[-1]).endswith("They plan a trip.")


async def test_save_and_resume_commands_carry_the_conversation(model, new_agent):
    model.say("a1", "a2", "a3")
    async with new_agent() as agent:
        await agent.ask("q1")
        assert await stored(agent) == []
        await agent.command("/memory save monday")
        await agent.ask("q2")
        await agent.command("/memory save monday")
    async with new_agent() as agent:
        await agent.command("/memory resume monday")
        await agent.ask("q3")
    assert said_in(model.chats[-1]) == ["q1", "a1", "q2", "a2", "q3"]
