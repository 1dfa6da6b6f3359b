import pytest

from capsand.runtime.broker.host_paths import without_host_paths

ROOTS = ["/srv/app data", "/srv/link"]


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("no /srv/app data/a/b.txt", "no a/b.txt"),
        ("/srv/link is full", ". is full"),
        ("sqlite:////srv/link/app.db", "sqlite:///app.db"),
        ("/usr", "<path>"),
        ("/no-such-top is full: </no-such-top/a>", "<path> is full: <<path>"),
        ("(/usr/a), /usr/b:/usr/c d", "(<path>), <path>:<path> d"),
        ("file:///usr/a", "file:<path>"),
        ("""'/usr/my files' "/usr/a, b" x""", """'<path>' "<path>" x"""),
        ("'/usr/my files\nnext", "'<path>\nnext"),
    ],
)
def test_a_path_of_the_host_goes(said, shown):
    assert without_host_paths(said, ROOTS, []) == shown


@pytest.mark.parametrize(
    "said",
    ["a/usr ../usr ~/usr", "1 / 2 //", "http://usr/a", "</b> <br /> (a)/b */5", "x/srv/link/a"],
)
def test_what_only_looks_like_one_stays(said):
    assert without_host_paths(said, ROOTS, []) == said


def test_a_web_route_stays_unless_it_starts_with_a_usual_top_folder():
    said = "GET /users/7 and /v2/orders and /api/a failed"
    assert without_host_paths(f"{said}, PUT /etc/a", ROOTS, []) == f"{said}, PUT <path>"


def test_a_root_is_a_whole_name():
    assert without_host_paths("/usr/data-2/a /usr/data/a", ["/usr/data"], []) == "<path> a"
    assert without_host_paths("/usr/a / b", ["/"], []) == "<path> / b"


def test_a_path_that_the_script_sent_stays():
    assert without_host_paths("/usr/a. /usr/b.", ROOTS, ["/usr/a"]) == "/usr/a. <path>"
