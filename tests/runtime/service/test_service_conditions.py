"""ETags, preconditions and ranges of a workspace's files, as RFC 9110 has them."""

import pytest
from serving import answer_to

OLD = b"0123456789"
PAST, FUTURE = "Sat, 01 Jan 2000 00:00:00 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"


@pytest.fixture
def file(service, w):
    """Its path and its ETag."""
    return f"{w}/files/a", service.ok("PUT", f"{w}/files/a", OLD).headers["ETag"]


@pytest.mark.parametrize(
    ("headers", "get", "change"),
    [
        ({"if_match": "TAG"}, 200, True),
        ({"if_match": '"a,b", TAG'}, 200, True),
        ({"if_match": "*"}, 200, True),
        ({"if_match": '"stale"'}, 412, False),
        ({"if_match": "W/TAG"}, 412, False),
        ({"if_none_match": "*"}, 304, False),
        ({"if_none_match": "W/TAG"}, 304, False),
        ({"if_none_match": '"other"', "if_modified_since": FUTURE}, 200, True),
        ({"if_unmodified_since": PAST}, 412, False),
        ({"if_unmodified_since": PAST, "if_match": "TAG"}, 200, True),
        ({"if_unmodified_since": "yesterday"}, 200, True),
        ({"if_modified_since": FUTURE}, 304, True),
        ({"if_modified_since": PAST}, 200, True),
    ],
    ids=str,
)
def test_a_precondition_decides_each_method(service, w, file, headers, get, change):
    def ask(method, body=None):
        tag = service.ok("HEAD", path).headers["ETag"]
        sent = {name: value.replace("TAG", tag) for name, value in headers.items()}
        return service.ask(method, path, body, **sent).status

    path, _ = file
    statuses = ask("GET"), ask("PUT", b"new"), ask("DELETE")
    assert statuses == ((get, 200, 204) if change else (get, 412, 412))
    assert service.files(w) == ({} if change else {"a": len(OLD)})


def test_a_missing_file_matches_nothing(service, w):
    assert service.ask("PUT", f"{w}/files/a", b"", if_match="*").refusal(412)
    assert service.ask("PUT", f"{w}/files/a", b"", if_none_match="*").status == 201


def test_the_etag_follows_a_change_that_keeps_the_size_and_the_mtime(service, w, file):
    path, tag = file
    assert service.ok("GET", path).headers["ETag"] == tag
    code = """import os, time
time.sleep(0.02)
before = os.stat('a')
with open('a', 'r+') as file: file.write('x')
os.utime('a', ns=(before.st_atime_ns, before.st_mtime_ns))"""
    assert service.run(w, code)["ok"]
    assert service.ok("GET", path).headers["ETag"] != tag


def test_a_precondition_is_checked_again_when_the_upload_is_whole(service, file):
    path, tag = file
    slow = service.begin("PUT", path, content_length="4", if_match=tag, expect="100-continue")
    assert slow.sock.recv(100).startswith(b"HTTP/1.1 100")
    assert service.ask("PUT", path, b"fast", if_match=tag).status == 200
    slow.send(b"slow")
    assert answer_to(slow).refusal(412)
    assert service.ok("GET", path).body == b"fast"


def test_a_partial_put_is_refused(service, file):
    assert service.ask("PUT", file[0], b"XX", content_range="bytes 8-9/10").refusal(400)
    assert service.ok("GET", file[0]).body == OLD


def test_a_range_gives_those_bytes(service, file):
    path, tag = file
    parts = {"2-4": "2-4", "8-": "8-9", "8-99": "8-9", "-3": "7-9", "-99": "0-9", "0-0": "0-0"}
    for asked, given in parts.items():
        status, headers, body = service.ask("GET", path, range=f"bytes={asked}", if_range=tag)
        assert (status, headers["Content-Range"]) == (206, f"bytes {given}/10")
        assert body == OLD[int(given[0]) : int(given[2]) + 1]
    for asked in ("10-", "-0", f"{10**25}-"):
        answer = service.ask("GET", path, range=f"bytes={asked}")
        assert (bool(answer.refusal(416)), answer.headers["Content-Range"]) == (True, "bytes */10")
    for asked in ("bytes=4-2", "bytes=-", "bytes=0-1,4-5", "lines=1-2"):
        assert service.ask("GET", path, range=asked)[::2] == (200, OLD)
    assert service.ask("GET", path, range="bytes=2-4", if_range='"stale"')[::2] == (200, OLD)
