"""Real frameworks with scripted models. The first script fails, and the second succeeds."""

import asyncio
import json

import pytest
from library import ANNUAL
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from smolagents import ChatMessage, CodeAgent, Model, tool
from waiting import time_limits

from capsand.runtime import Limits, SandboxRuntime
from capsand.runtime.integrations.smolagents import SandboxExecutor


@tool
def to_dollars(euros: float) -> float:
    """Convert euros.

    Args:
        euros: The amount.
    """
    return 2 * euros


class Scripted(Model):
    def __init__(self, *scripts):
        super().__init__()
        self.scripts = list(scripts)

    def generate(self, messages, **options):
        return ChatMessage(role="assistant", content=f"<code>\n{self.scripts.pop(0)}\n</code>")


def agent_of(runtime, *scripts):
    executor = SandboxExecutor(runtime)
    return CodeAgent([to_dollars], Scripted(*scripts), executor=executor, verbosity_level=-1)


def test_smolagents(library):
    scripts = [
        "pdf = fs.openPDF(name).unwrap()\nprint('opened')\npdf.page_text(2)",
        "total = int(pdf.pageText(2).unwrap().split()[-1])\nprint('read')\ntotal",
        "try:\n    final_answer({'usd': to_dollars(euros=total)})\n"
        "except Exception:\n    pass\nprint('went on')",
        "final_answer(answer=[total, name])",
    ]
    with agent_of(SandboxRuntime(library), *scripts) as agent:
        assert agent.run("What was the revenue?", additional_args={"name": ANNUAL}) == {"usd": 2750}
        _, failed, read, last = agent.memory.steps
        assert failed.observations == "Execution logs:\nopened\n"
        assert "Did you mean 'pageText'?" in str(failed.error)
        assert read.observations == "Execution logs:\nread\nLast output from code snippet:\n1375"
        assert "went on" not in last.observations
        assert agent.run("And again?", reset=False) == [1375, ANNUAL]


def test_tools_and_variables_outlive_a_lost_session(data):
    scripts = ["x = 1\nsum(range(10**14))", "final_answer(to_dollars(amount))", "None"]
    for seconds in time_limits(0.2):
        with agent_of(SandboxRuntime(data, limits=Limits(seconds=seconds)), *scripts) as agent:
            answer = agent.run("Convert it.", additional_args={"amount": 4}, max_steps=2)
            lost, last = agent.memory.steps[1:3]
        if "session was restarted" in str(lost.error) and "time limit" not in str(last.error):
            break
    assert answer == 8


def test_a_variable_that_cannot_cross_is_the_applications_error(runtime):
    with agent_of(runtime) as agent, pytest.raises(TypeError, match="'thing' can't enter"):
        agent.run("Look.", additional_args={"thing": object()})


def test_pydantic_ai(library):
    calls = [
        ("read_pages", {"filePath": ANNUAL, "pages": [7]}),
        ("read_pages", {"filePath": ANNUAL, "pages": "4"}),
        ("run_task", {"code": f"pdf = fs.openPDF({ANNUAL!r}).unwrap()\npdf.pages", "session": "a"}),
        ("run_task", {"code": "pdf.pageCount", "session": "a"}),
    ]
    answers, offered = [], {}

    def model(messages, info):
        offered.update({tool.name: tool for tool in info.function_tools})
        answers.append(messages[-1].parts[-1].content)
        return ModelResponse([ToolCallPart(*calls.pop(0)) if calls else TextPart(answers[-1])])

    runtime = SandboxRuntime(library)
    result = asyncio.run(Agent(FunctionModel(model), tools=runtime.tools()).run("How many pages?"))
    assert result.output == "Value: 4"
    assert json.loads(answers[1])["error"] == "invalid_argument"
    assert json.loads(answers[2])["pages"][0]["markdown"].startswith("# 4. Outlook")
    assert "PDF has no member 'pages'" in answers[3]
    assert offered["run_task"].description.split() == runtime.describe().split()
    assert (
        "1 to 50"
        in offered["read_pages"].parameters_json_schema["properties"]["maxPages"]["description"]
    )


def test_the_run_can_end_after_a_variable_took_the_name_final_answer(runtime):
    with agent_of(runtime, "final_answer = 3", "final_answer(4)") as agent:
        assert agent.run("Count.") == 4


def test_a_result_is_unwrapped_as_an_answer_and_an_image_is_not_lost_in_silence(runtime):
    scripts = [
        "stdout.image(fs.openPDF('report.pdf').unwrap().pagePng(1, 0.1).unwrap())",
        "final_answer(fs.readText('no.txt'))",
        "final_answer(answer=fs.readText('note.txt'))",
    ]
    with agent_of(runtime, *scripts) as agent:
        assert agent.run("Read the note.") == "inside"
        assert "can't see images" in agent.memory.steps[1].observations
        assert "File not found: no.txt" in str(agent.memory.steps[2].error)


def test_a_variable_cannot_take_a_tools_name(runtime):
    with agent_of(runtime) as agent, pytest.raises(ValueError, match="'to_dollars' can't name"):
        agent.run("Look.", additional_args={"to_dollars": 1})
