"""The real DSPy with a scripted model."""

import asyncio
import dataclasses
import threading

import pydantic
import pytest

from capsand.capabilities import Err
from capsand.runtime import Limits, SandboxRuntime

dspy = pytest.importorskip("dspy")

from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput  # noqa: E402
from dspy.utils import DummyLM  # noqa: E402
from dspy.utils.callback import BaseCallback  # noqa: E402

from capsand.runtime.integrations.dspy import SandboxInterpreter  # noqa: E402


def scripted(*turns):
    """A text is a step's code, and a dict another answer."""
    return DummyLM([{"plan": "So.", "code": t} if isinstance(t, str) else t for t in turns])


def rlm_of(runtime, signature, **options):
    return dspy.RLM(signature, interpreter_factory=SandboxInterpreter.factory(runtime), **options)


def outputs(prediction):
    return [entry["output"] for entry in prediction.trajectory]


def search(query: str) -> str:
    """Look it up."""
    return f"found {query}"


class Item(pydantic.BaseModel):
    name: str
    price: int


@pytest.fixture
def interpreter(runtime):
    with SandboxInterpreter(runtime, {"search": search}) as interpreter:
        yield interpreter


@pytest.fixture
def calls():
    return []


@pytest.fixture
def bridged(data, calls):
    with SandboxRuntime(data, modules=["dspy"], on_call=calls.append) as runtime:
        yield runtime


def test_an_rlm_recovers_from_each_kind_of_mistake(runtime):
    lm = scripted(
        "note = fs.readText(path).unwrap()\nprint('read')\n1 / 0",
        "def (",
        "import requests",
        "search = search(note)\nprint(search, llm_query('Why?'))",
        "SUBMIT(note)",
        "SUBMIT(note, 'many')",
        "try:\n    SUBMIT(search('x'), count=len(note))\nexcept Exception:\n    pass\n1 / 0",
    )
    rlm = rlm_of(
        runtime, "path -> text, count: int", tools=[search], sub_lm=lambda prompt: [prompt * 2]
    )
    with dspy.context(lm=lm):
        result = rlm.deepcopy()(path="note.txt")
    assert (result.text, result.count) == ("found x", 6)
    failed, unparsed, refused, printed, too_few, mistyped, _ = outputs(result)
    assert "read\n" in failed and "line 3: ZeroDivisionError" in failed
    assert unparsed.startswith("[Error]") and "line 1" in unparsed
    assert "'requests' can't be imported" in refused
    assert printed.startswith("found inside Why?Why?\n")
    assert "SUBMIT(text, count)" in too_few
    assert mistyped.startswith("[Type Error] count")
    assert "fs.readText(" in lm.history[0]["messages"][0]["content"]


def test_models_and_dataclasses_cross_as_dicts(runtime):
    @dataclasses.dataclass
    class Offer:
        item: Item

    async def offer() -> Offer:
        return Offer(Item(name="pen", price=2))

    code = "SUBMIT({'name': offer()['item']['name'], 'price': items[0]['price']})"
    signature = dspy.Signature("items: list[Item] -> best: Item", custom_types={"Item": Item})
    rlm = rlm_of(runtime, signature, tools=[offer])
    with dspy.context(lm=scripted(code)):
        result = asyncio.run(rlm.acall(items=[Item(name="ink", price=7)]))
    assert result.best == Item(name="pen", price=7)


def test_calls_in_threads_share_nothing(runtime):
    together = threading.Barrier(3, timeout=60)

    def meet() -> None:
        together.wait()

    code = "mine = n\nmeet()\nSUBMIT(mine * 2)"
    factory = SandboxInterpreter.factory(runtime)
    with dspy.context(lm=scripted(*[code] * 3), interpreter_factory=factory):
        results = dspy.RLM("n: int -> double: int", tools=[meet]).batch(
            [dspy.Example(n=n).with_inputs("n") for n in range(3)],
            num_threads=3,
            disable_progress_bar=True,
        )
    assert [result.double for result in results] == [0, 2, 4]


def test_what_an_execution_gives(interpreter):
    assert isinstance(interpreter, dspy.CodeInterpreter)
    assert interpreter.execute("x = n + 1", {"n": 1}) is None
    assert interpreter.execute("x") == 2
    assert interpreter.execute("print(x)") == "2\n"
    assert interpreter.execute("print('x', end='')\n[x]") == "x\n[2]"
    assert interpreter.execute("SUBMIT(fs.readText('note.txt'))") == FinalOutput(
        {"output": "inside"}
    )
    assert interpreter.execute("x") == 2


def test_errors_have_the_protocols_classes(interpreter):
    with pytest.raises(SyntaxError):
        interpreter.execute("x = (")
    with pytest.raises(CodeExecutionError, match="missing 1 required"):
        interpreter.execute("search()")
    for variables in ({"x": object()}, {"fs": 1}, {"search": 1}, {"SUBMIT": 1}, {"a b": 1}):
        with pytest.raises(CodeInterpreterError, match=r"can't (name|enter)") as caught:
            interpreter.execute("1", variables)
        assert not isinstance(caught.value, CodeExecutionError)
    assert interpreter.execute("1") == 1


def test_tools_and_fields_may_change_between_executions(data):
    def deny_paying(call):
        return Err("Not approved.", "permission_denied") if call.name == "pay" else None

    with SandboxInterpreter(SandboxRuntime(data, on_call=deny_paying), {"old": int}) as interpreter:
        interpreter.execute("x = 4")
        interpreter.tools = {"search": search, "pay": pytest.fail}
        interpreter.output_fields = [{"name": "a"}, {"name": "b"}]
        assert interpreter.execute("SUBMIT(x, search('y'))").output == {"a": 4, "b": "found y"}
        with pytest.raises(CodeExecutionError, match="Not approved"):
            interpreter.execute("pay()")
        with pytest.raises(CodeExecutionError, match="no longer a tool"):
            interpreter.execute("old()")
        assert interpreter.execute("search('z')") == "found z"


def test_a_lost_session_ends_the_interpreter(data):
    interpreter = SandboxInterpreter(SandboxRuntime(data, limits=Limits(seconds=0.2)))
    for code in ("sum(range(10**14))", "1"):
        with pytest.raises(CodeInterpreterError, match="has ended") as caught:
            interpreter.execute(code)
        assert not isinstance(caught.value, CodeExecutionError)


def test_shutdown_from_another_thread_stops_an_execution(interpreter):
    stopper = threading.Thread(target=interpreter.shutdown)
    interpreter.tools["stop"] = stopper.start
    with pytest.raises(CodeInterpreterError, match="has ended"):
        interpreter.execute("stop()\nwhile True: pass")
    stopper.join()
    with pytest.raises(CodeInterpreterError, match="has ended"):
        interpreter.start()


def test_callbacks_see_executions_and_tools(runtime):
    seen = []

    class Watcher(BaseCallback):
        def on_interpreter_execute_start(self, call_id, instance, inputs):
            seen.append(inputs["code"])

        def on_interpreter_tool_call_end(self, call_id, outputs, exception=None):
            seen.append(outputs)

    with SandboxInterpreter(runtime, {"search": search}, callbacks=[Watcher()]) as interpreter:
        interpreter("search('a')")
    assert seen == ["search('a')", "found a"]


def test_sub_agents_use_the_hosts_model(bridged, calls):
    lm = scripted(
        "search = search('a')\nprint(dspy.Predict('q -> a')(q=search).a)\n1 / 0",
        {"a": "predicted"},
        "inner = dspy.RLM('q -> a', tools=[search])(q='b').a",
        "SUBMIT(search(q))",
        "SUBMIT(inner)",
    )
    with dspy.context(lm=lm):
        result = rlm_of(bridged, "q -> a", tools=[search])(q="?")
    assert "predicted\n" in outputs(result)[0] and "line 3: Zero" in outputs(result)[0]
    assert result.a == "found b"
    assert {call.args["query"] for call in calls if call.name == "search"} == {"a", "b"}


def test_values_of_dspys_own_types_cross(bridged):
    class Words(dspy.SandboxSerializable):
        def sandbox_setup(self):
            return "import json"

        def to_sandbox(self):
            return b'["a", "b"]'

        def sandbox_assignment(self, var_name, data_expr):
            return f"{var_name} = json.loads({data_expr})"

        def rlm_preview(self, max_chars=500):
            return "two words"

    with dspy.context(lm=scripted("SUBMIT('+'.join(words))")):
        assert rlm_of(bridged, "words -> text")(words=Words()).text == "a+b"


FLEX = """
class Program(dspy.Module):
    def forward(self, q):
        print("noise")
        return dspy.Prediction(a=dspy.Predict("q -> a")(q=q).a + search(q))
"""


def flex_of(runtime):
    factory = SandboxInterpreter.factory(runtime)
    flex = dspy.Flex("q -> a", tools=[search], interpreter_factory=factory)
    flex.load_state(flex.dump_state() | {"module_src": FLEX})
    return flex


def test_flex(bridged, calls):
    with dspy.context(lm=scripted({"a": "I "})):
        assert flex_of(bridged)(q="it").a == "I found it"
    assert "search" in [call.name for call in calls]


def test_flex_says_what_it_needs(runtime):
    with pytest.raises(CodeInterpreterError, match=r'modules=\["dspy"\]'):
        flex_of(runtime)(q="it")
