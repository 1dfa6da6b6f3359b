"""Real frameworks with scripted models. The first script fails, and the second succeeds."""

import asyncio
import io
import json

import pandas as pd
import pytest
from library import ANNUAL
from PIL import Image
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from smolagents import ChatMessage, CodeAgent, Model, Tool, tool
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
        self.seen = [part for message in messages for part in message.content]
        return ChatMessage(role="assistant", content=f"<code>\n{self.scripts.pop(0)}\n</code>")


def agent_of(runtime, *scripts, tools=(to_dollars,), executor=None, **options):
    executor = executor or SandboxExecutor(runtime)
    return CodeAgent([*tools], Scripted(*scripts), executor=executor, verbosity_level=-1, **options)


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
    with agent_of(runtime, *scripts, executor=SandboxExecutor(runtime, images=False)) as agent:
        assert agent.run("Read the note.") == "inside"
        assert "can't see images" in agent.memory.steps[1].observations
        assert "File not found: no.txt" in str(agent.memory.steps[2].error)


def test_a_variable_cannot_take_a_tools_name(runtime):
    with agent_of(runtime) as agent, pytest.raises(ValueError, match="'to_dollars' can't name"):
        agent.run("Look.", additional_args={"to_dollars": 1})


@pytest.mark.parametrize("ending", ["", "1 / 0"])
def test_prints_are_cut_to_the_agents_length_or_the_executors(runtime, ending):
    scripts = [f"print('a' * 500 + 'z' * 500)\n{ending}", "final_answer(1)"]
    for executor, kept in [(None, 50), (SandboxExecutor(runtime, max_print_outputs_length=20), 10)]:
        with agent_of(runtime, *scripts, executor=executor, max_print_outputs_length=100) as agent:
            agent.run("Print.")
        lines = agent.memory.steps[1].observations.splitlines()
        assert (lines[1], lines[3]) == ("a" * kept, "z" * (kept - 1))


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("to_dollars = to_dollars(1)\nto_dollars", 2),
        ("for n in (1, 2):\n    to_dollars = to_dollars(n)\nto_dollars", 4),
        ("def f():\n    to_dollars = to_dollars(3)\n    return to_dollars\nf()", 6),
        ("[to_dollars(to_dollars) for to_dollars in (1, 2)]", [2, 4]),
        (
            "é, to_dollars = 'é', to_dollars(1); f'{é}{to_dollars(2)} to_dollars(2)'",
            "é4 to_dollars(2)",
        ),
        ("to_dollars = await to_dollars(1)\nawait to_dollars(to_dollars)", 4),
        ("def to_dollars(n):\n    return 'mine'\nto_dollars(1)", "mine"),
        ("import json as to_dollars\nto_dollars(1)", 2),
        ("del to_dollars\nto_dollars(1)", 2),
        ("globals()['to_dollars'] = 0", None),
        ("to_dollars = 0\n1 / to_dollars", None),
    ],
)
def test_no_step_erases_a_tool(runtime, code, value):
    with agent_of(runtime, code, "final_answer([*map(to_dollars, [5])])") as agent:
        assert agent.run("Convert.") == [10]
        assert agent.memory.steps[1].action_output == value


def test_what_took_a_tools_name_is_kept_and_the_model_is_told(runtime):
    scripts = [
        "to_dollars_value = 'mine'\n"
        "def f(n):\n    global to_dollars\n    to_dollars = to_dollars(n)",
        "f(1)\nf(2)",
        "to_dollars = to_dollars()",
        "final_answer([to_dollars_value, to_dollars_value_, to_dollars(4)])",
    ]
    with agent_of(runtime, *scripts) as agent:
        assert agent.run("Convert.") == ["mine", 4, 8]
        assert "is now 'to_dollars_value_'" in agent.memory.steps[2].observations
        assert "    to_dollars = to_dollars()\n" in str(agent.memory.steps[3].error)


class Mirror(Tool):
    name, description, output_type = "mirror", "Flip a picture.", "image"
    inputs = {"picture": {"type": "image", "description": "Any."}}  # noqa: RUF012

    def forward(self, picture):
        return picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


def red_then_black():
    picture = Image.new("RGB", (2, 1))
    picture.putpixel((0, 0), (255, 0, 0))
    return picture


def pictures_seen(agent):
    return [part["image"].size for part in agent.model.seen if part["type"] == "image"]


def test_the_model_sees_what_was_shown_and_a_chart_can_be_the_answer(data):
    scripts = [
        "import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1))\nplt.show()\n1 / 0",
        "final_answer(plt.figure(figsize=(2, 1)))",
        "final_answer({'flipped': mirror(photo.resize((4, 4)))})",
    ]
    runtime = SandboxRuntime(data, modules=["matplotlib"])
    with agent_of(runtime, *scripts, tools=[Mirror()]) as agent:
        assert agent.run("Draw.").to_raw().size == (200, 100)
        assert pictures_seen(agent) == [(100, 100)]
        answer = agent.run("Flip.", additional_args={"photo": red_then_black()})
        assert answer["flipped"].size == (4, 4)


def test_pictures_pass_between_tools_where_scripts_have_no_pillow(runtime):
    scripts = [
        "stdout.image(mirror(fs.openPDF('report.pdf').unwrap().pagePng(1, 0.1).unwrap()))",
        "mirror(b'no picture')",
        "final_answer(mirror(picture=photo))",
    ]
    with agent_of(runtime, *scripts, tools=[Mirror()]) as agent:
        answer = agent.run("Flip.", additional_args={"photo": red_then_black()})
        assert answer.to_raw().getpixel((1, 0)) == (255, 0, 0)
        assert pictures_seen(agent) == [(62, 80)]
        assert "must be a whole PNG" in str(agent.memory.steps[2].error)


def test_a_steps_pictures_take_bounded_memory(runtime):
    Image.new("1", (6000, 6000)).save(file := io.BytesIO(), format="PNG")
    with agent_of(runtime, "stdout.image(png)\nstdout.image(png)", "final_answer(1)") as agent:
        agent.run("Show.", additional_args={"png": file.getvalue()})
        assert pictures_seen(agent) == [(6000, 6000)]
        assert "6000 x 6000 pixels is too much" in agent.memory.steps[1].observations


def test_frames_enter_as_variables_and_as_a_tools_answer(data):
    days = pd.DataFrame({"day": pd.to_datetime(["2026-01-02"]), "kind": pd.Categorical(["a"])})

    @tool
    def query() -> object:
        """Give the table."""
        return days

    scripts = ["query()", "final_answer([df.day.dt.year.item(), query().kind.dtype.name])"]
    runtime = SandboxRuntime(data, modules=["numpy", "pandas", "matplotlib"])
    with agent_of(runtime, *scripts, tools=[query]) as agent:
        assert agent.run("Look.", additional_args={"df": days}) == [2026, "category"]
        assert agent.memory.steps[1].observations.endswith(f"\n{days}")
