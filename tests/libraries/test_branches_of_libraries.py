"""After a library has been used, it works in a branch, or `fork` raises. It never hangs."""

import pytest
from helpers import value_of

from capsand.runtime import SandboxRuntime

DATA = "import numpy as np\nX = np.random.default_rng(0).random((3000, 40))\n"
WORK = {
    "numpy": "float((X @ X.T).sum() + np.linalg.svd(X[:300])[1][0] + np.random.rand())",
    "pandas": "int(pandas.DataFrame(X).round(1).astype(str).groupby(0).size().max())",
    "pandas pyarrow": """(
        pandas.DataFrame(X).rename(columns=str).to_parquet('/tmp/a'),
        pandas.read_parquet('/tmp/a').to_csv('/tmp/b'),
        pandas.read_csv('/tmp/b', engine='pyarrow').shape,
        pyarrow.table({'a': X.ravel().round(1)}).group_by('a').aggregate([]).num_rows,
    )""",
    "scipy.fft scipy.optimize": """(
        float(abs(scipy.fft.fft2(X)).sum()),
        scipy.optimize.linprog([1, 2], bounds=[(1, 2)] * 2).fun,
    )""",
    "sklearn.cluster sklearn.ensemble": """(
        round(sklearn.cluster.KMeans(3, random_state=0).fit(X).inertia_, 3),
        sklearn.ensemble.HistGradientBoostingRegressor(max_iter=5).fit(X, X[:, 0]).n_iter_,
        len(sklearn.ensemble.RandomForestRegressor(2, n_jobs=2).fit(X[:99], X[:99, 0])),
    )""",
    "matplotlib.pyplot": "matplotlib.pyplot.figure().savefig('/tmp/a.png')",
}


def session_that_has_done(work, names, folder):
    modules = ["numpy", *(name.partition(".")[0] for name in names.split())]
    session = SandboxRuntime(folder, modules=modules).session()
    value_of(session, f"{DATA}import {', '.join(names.split())}\ndef work(): return {work}\nwork()")
    return session


@pytest.mark.parametrize("names", WORK)
def test_a_library_works_on_both_sides_and_in_a_branchs_branch(names, tmp_path):
    with session_that_has_done(WORK[names], names, tmp_path) as session, session.fork() as branch:
        assert value_of(branch, "work()") == value_of(session, "work()")
        with branch.fork() as twig:
            assert value_of(twig, "work()") == value_of(branch, "work()")


@pytest.mark.parametrize(
    ("names", "work", "named"),
    [
        (
            "polars",
            "polars.DataFrame(X).group_by('column_0').len().height",
            "thread '(polars|tokio)",
        ),
        ("joblib", "joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (1, 2))", "child process"),
    ],
)
def test_a_pool_that_cannot_be_copied_is_named(names, work, named, tmp_path):
    with session_that_has_done(work, names, tmp_path) as session:
        with pytest.raises(RuntimeError, match=named):
            session.fork()
        assert value_of(session, "work()")


def test_polars_works_in_a_branch_that_was_made_before_it_was_used(tmp_path):
    with session_that_has_done("1", "polars", tmp_path) as session, session.fork() as branch:
        assert value_of(branch, "polars.DataFrame(X).group_by('column_0').len().height") == 3000
