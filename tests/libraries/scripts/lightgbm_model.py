# modules: lightgbm
import lightgbm as lgb
import numpy as np

X = np.random.default_rng(0).random((500, 4))
settings = {"objective": "binary", "verbose": -1}
lgb.train(settings, lgb.Dataset(X, X[:, 0] > 0.5), 10).save_model("model.txt")
print(lgb.Booster(model_file="model.txt").predict(X[:5]).round(2))
