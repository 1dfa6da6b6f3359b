# modules: statsmodels
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

frame = pd.DataFrame({"x": np.arange(1.0, 41), "group": list("ab") * 20})
frame["y"] = 2 * np.log(frame.x) + np.sin(frame.x) / 10
fit = smf.ols("y ~ np.log(x) + C(group)", frame).fit()
fit.save("fit.pickle")
print(fit.params.round(2).to_dict(), sm.datasets.longley.load_pandas().data.shape)
