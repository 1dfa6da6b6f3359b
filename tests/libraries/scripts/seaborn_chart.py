# modules: seaborn
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

sns.set_theme()
sns.barplot(pd.DataFrame({"port": list("aab"), "tonnes": [1, 2, 3]}), x="port", y="tonnes")
plt.savefig("ports.png", dpi=50)
plt.savefig("ports.pdf")
print(plt.imread("ports.png").shape)
