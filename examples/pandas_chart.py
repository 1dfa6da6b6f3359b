"""A table and a chart. Needs pandas and matplotlib, installed beside capsand."""

from pathlib import Path

from capsand.runtime import SandboxRuntime

SCRIPT = """
import os
import matplotlib.pyplot as plt
import pandas as pd

totals = pd.read_csv("cargo.csv").groupby("cargo")["tonnes"].sum()
os.makedirs("renders", exist_ok=True)
totals.to_csv("renders/totals.csv")
totals.plot.barh(title="Tonnes handled")
plt.savefig("renders/totals.png")
plt.show()
totals.to_dict()
"""

with SandboxRuntime(Path(__file__).parent / "data", modules=["pandas", "matplotlib"]) as runtime:
    print(runtime.run(SCRIPT).text())
