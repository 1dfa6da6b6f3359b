import ast
import builtins
import math
import timeit

rate = 2


def scaled(n):
    step = 3
    exec("step = 9")
    return eval("n * rate + step"), sorted(locals()), "{n}/{step}".format(**vars())


space = {}
exec("import math\ndef area(r): return round(math.pi * r * r, 2)", space)
exec("class Made:\n    def __repr__(self): return 'made'")
globals()["late"] = 5
tree = ast.parse("1 + 2 * x", mode="eval")
print(scaled(1), space["area"](2), eval("Made()"), eval("late"), list(map(eval, [" 1", b"2"])))
print(eval(compile(tree, "<formula>", "eval"), {"x": 4}), ast.literal_eval("{'a': (1,)}"))
print(eval("sqrt(x)", {"__builtins__": {}}, {"x": 4, **vars(math)}), builtins.len("ab"))
print(eval("t.format(1)", {"__builtins__": {}, "t": "<{}>"}), [k for k in dir() if k == "rate"])
for text in ["len('a')", "1 +", "1 / 0"]:
    try:
        eval(text, {"__builtins__": {}})
    except Exception as error:
        print(type(error).__name__)
print(timeit.timeit("scaled(1)", "from __main__ import scaled", number=2) > 0)
print(timeit.timeit("rate", globals=globals(), number=2) > 0, timeit.timeit(dict, number=2) > 0)

# A tree is compiled as it is. As text, this one would read `-2 ** 2`.
power = ast.Expression(ast.BinOp(ast.Constant(-2), ast.Pow(), ast.Constant(2)))
print(eval(compile(ast.fix_missing_locations(power), "<tree>", "eval")))
exec(compile(ast.parse("\n\n# A comment.\n\ndef spaced(): pass"), "<tree>", "exec"), space)
print(space["spaced"].__code__.co_firstlineno)
exec(compile("assert False\nprint('optimized')", "<text>", "exec", optimize=1))
waiting = eval(compile("await None", "<text>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
print(type(waiting).__name__, waiting.close())
