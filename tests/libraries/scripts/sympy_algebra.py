# modules: sympy
import sympy as sp

x = sp.symbols("x")
print(sp.solve(sp.sympify("x**2 - 2"), x), sp.integrate(x * sp.exp(x), x))
print(sp.lambdify(x, sp.diff(sp.sin(x) ** 2, x), "math")(0.5))
