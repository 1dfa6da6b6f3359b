"""`Http` by itself: which hosts and addresses it reaches, what it sends, and what it hides."""

import asyncio
import base64
import datetime
import gzip
import ipaddress
import json
import logging
import ssl
from urllib.parse import quote

import pytest
from websites import CSV, website

from capsand.capabilities import Http
from capsand.capabilities.http import exchange, hosts

KEY = "k3y/of+the=app"
SECRET = {"Authorization": f"Bearer {KEY}"}


def ask(http, url, method="GET", **options):
    return asyncio.run(http.request(method, url, **options))


def test_a_request_and_its_response(site):
    http = Http([site.host])
    params = {"q": "a b", "n": [1, None, 2], "left_out": None}
    sent = ask(http, f"{site.url}/echo?x=%2F#top", "post", params=params, json={"a": 1}).value
    assert json.loads(sent.text) == ["POST", "/echo?x=%2F&q=a+b&n=1&n=2", '{"a": 1}']
    assert site.seen[0][2]["Content-Type"] == "application/json"
    missing = asyncio.run(http.get(f"{site.url}/latin", {"status": 404})).value
    assert (missing.status, missing.body, missing.text) == (404, b"Troms\xf8", "Tromsø")
    assert (missing.url, missing.headers["content-length"]) == (f"{site.url}/latin?status=404", "6")


def test_only_listed_hosts_and_ports_are_reached(site, other, names):
    names["api.test"] = names["a.b.wide.test"] = names["wide.test"] = lambda: ["127.0.0.1"]
    names["notwide.test"] = names["api.test.other.test"] = names["api.test"]
    http = Http([site.host, f"API.test:{site.port}", f"*.wide.test:{site.port}"])
    for name in ("api.test", "Api.Test.", "a.b.wide.test"):
        assert ask(http, f"http://{name}:{site.port}").value.body == CSV
    assert site.seen[0][2]["Host"] == f"api.test:{site.port}"
    with website() as neighbour:
        urls = [f"http://{n}.test:{site.port}" for n in ("wide", "notwide", "api.test.other")]
        for url in (*urls, other.url, neighbour.url):
            refusal = ask(http, url)
            assert refusal.code == "permission_denied"
            assert f"is not allowed. Allowed hosts: {site.host}, API.test:" in refusal.error
    assert (len(site.seen), other.seen, neighbour.seen) == (3, [], [])


def test_an_entry_without_a_port_covers_the_usual_two():
    entry = hosts.Host.parse("api.test")
    assert [entry.covers("api.test", port) for port in (80, 443, 22)] == [True, True, False]
    assert hosts.Host.parse("[0::1]:81").covers("::1", 81)
    assert not hosts.Host.parse("*.1").covers("127.0.0.1", 80)


def test_a_name_reaches_a_private_address_only_if_that_is_listed(site, other, names):
    names["api.test"], url = lambda: ["127.0.0.2"], f"http://api.test:{site.port}"
    http = Http([f"api.test:{site.port}", site.host])
    refusal = ask(http, url)
    assert (refusal.code, "127.0.0.2" in refusal.error) == ("permission_denied", False)
    names["api.test"] = lambda: ["127.0.0.2", "127.0.0.1"]
    assert ask(http, url).value.status == 200
    assert (len(site.seen), other.seen) == (1, [])


def test_the_connection_goes_to_the_address_that_was_checked(site, other, names):
    answers = iter([["127.0.0.1"]])
    names["api.test"] = lambda: next(answers, ["127.0.0.2"])
    assert ask(Http([f"api.test:{site.port}", site.host]), f"http://api.test:{site.port}").isOk
    assert (len(site.seen), other.seen) == (1, [])


def test_which_addresses_are_public():
    private = """
        0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 168.63.129.16 169.254.1.1 172.16.0.1 192.0.0.192
        192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1
        64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2002:a00:1:: fd00::1 fe80::1%eth0 fec0::1 ff0e::1
    """
    public = ["11.0.0.1", "172.32.0.1", "2600::1", "64:ff9b::11.0.0.1"]
    everything = [*private.split(), *public]
    assert [each for each in everything if hosts.is_public(ipaddress.ip_address(each))] == public


def test_each_redirect_is_checked_and_secrets_stay_with_their_host(site, other, names):
    names["inner.test"] = lambda: ["127.0.0.2"]
    narrow = Http([site.host, f"inner.test:{site.port}"])
    for to in (other.url, f"http://inner.test:{site.port}"):
        assert ask(narrow, f"{site.url}/redirect?to={to}").code == "permission_denied"
    assert other.seen == []
    http = Http([site.host, other.host], headers={site.host: {"X-Key": KEY}})
    own = {"Cookie": "a=1", "x-key": "the script's", "X-Other": "1"}
    assert ask(http, f"{site.url}/redirect?to={other.url}/b", headers=own).value.body == CSV
    first, second = site.seen[-1][2], other.seen[0][2]
    assert (first.get_all("X-Key"), first["Cookie"]) == ([KEY], "a=1")
    assert (second["X-Key"], second["Cookie"], second["X-Other"]) == ("the script's", None, "1")


def test_redirects_change_the_method_as_browsers_do_and_end(site):
    http = Http([site.host])
    for status, expected in (302, ["GET", "/echo", ""]), (307, ["POST", "/echo", "é"]):
        url = f"{site.url}/redirect?to=/echo&status={status}"
        assert json.loads(ask(http, url, "POST", body="é").value.text) == expected
    assert ask(http, url, follow_redirects=False).value.status == 307
    assert "more than 20 times" in ask(http, f"{site.url}/redirect").error


def test_secrets_do_not_cross_the_internet_unencrypted(site, names, monkeypatch):
    monkeypatch.setattr(hosts, "is_public", lambda _: True)
    names["api.test"], host = lambda: ["127.0.0.1"], f"api.test:{site.port}"
    assert "Use https://" in ask(Http([host], headers={host: SECRET}), f"http://{host}").error
    assert site.seen == []
    assert ask(Http([host]), f"http://{host}").isOk


@pytest.mark.parametrize(
    "raw",
    [
        f"HTTP/1.1 401 No\r\nX-Got: {KEY}\r\n\r\nbad key {KEY}".encode(),
        f"HTTP/1.1 200 OK\r\n\r\n{KEY.replace('/', chr(92) + '/')} {quote(KEY)}".encode(),
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(KEY.encode(), mtime=0),
        b"HTTP/1.1 200 OK\r\nContent-Encoding: x-gzip\r\n\r\n" + gzip.compress(KEY.encode()),
        b"HTTP/1.1 200 OK\r\nContent-Type: a/b; charset=utf-16\r\n\r\n" + KEY.encode("utf-16"),
        f"HTTP/1.1 302 Found\r\nLocation: /echo?key={quote(KEY, safe='')}\r\n\r\n".encode(),
        f"HTTP/1.1 200 OK\r\nno header {KEY}\r\n\r\n".encode(),
    ],
    ids=["plain", "escaped", "compressed", "x-gzip", "wide", "redirect", "broken"],
)
def test_a_secret_that_is_echoed_is_hidden(site, raw, caplog):
    caplog.set_level(logging.DEBUG)
    site.raw, http = raw, Http([site.host], headers={site.host: SECRET})
    result = ask(http, f"{site.url}/raw")
    seen = f"{result} {result.isOk and (result.value.body, result.value.text)} {http} {caplog.text}"
    assert ("k3y" in seen.replace("\\x00", ""), "hidden" in seen) == (False, True)


def test_a_password_and_a_short_secret_are_hidden_too(site):
    basic = "Basic " + base64.b64encode(b"ann:correct horse").decode()
    site.raw = b"HTTP/1.1 200 OK\r\n\r\nann, correct horse, pin, spinning"
    http = Http([site.host], headers={site.host: {"Authorization": basic, "X-Pin": "pin"}})
    assert ask(http, f"{site.url}/raw").value.text == "ann, [hidden], [hidden], spinning"


def test_a_script_cannot_choose_an_encoding_that_would_hide_a_secret(site):
    site.raw = b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n"
    result = ask(Http([site.host]), f"{site.url}/raw", headers={"Accept-Encoding": "br"})
    assert (result.code, site.seen[0][2]["Accept-Encoding"]) == ("unsupported", "gzip, deflate")


def test_a_proxy_in_the_environment_is_not_used(site, other, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "" if name.lower() == "no_proxy" else other.url)
    assert ask(Http([site.host]), site.url).isOk
    assert (len(site.seen), other.seen) == (1, [])


def test_size_and_time_are_bounded(site, monkeypatch):
    http, most = Http([site.host]), exchange.MOST_BYTES
    assert len(ask(http, f"{site.url}/packed?size={most}").value.body) == most
    assert ask(http, f"{site.url}/packed?size={most + 1}").code == "resource_limit"
    assert ask(http, f"{site.url}/hang", timeout=0.05).code.endswith("timeout")
    monkeypatch.setattr(exchange, "MOST_SECONDS", 0.05)
    assert "took over 0.05 s" in ask(http, f"{site.url}/hang").error


def test_a_certificate_is_held_to_the_name(names, tmp_path, monkeypatch):
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization as files
    from cryptography.hazmat.primitives.asymmetric import ed25519

    key, now = ed25519.Ed25519PrivateKey.generate(), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=api.test"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("api.test")]), False)
    (pem := tmp_path / "site.pem").write_bytes(
        builder.sign(key, None).public_bytes(files.Encoding.PEM)
        + key.private_bytes(files.Encoding.PEM, files.PrivateFormat.PKCS8, files.NoEncryption())
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    names["api.test"] = names["other.test"] = lambda: ["127.0.0.1"]
    with website(tls=tls) as site:
        allow = [site.host, f"*.test:{site.port}"]
        assert ask(Http(allow), f"https://api.test:{site.port}").code == "tls_failed"
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert ask(Http(allow), f"https://api.test:{site.port}").value.body == CSV
        assert "mismatch" in ask(Http(allow), f"https://other.test:{site.port}").error


def test_a_wrong_request_is_not_sent(site):
    http = Http([site.host, f"unknown.test:{site.port}"])
    for options, said in [
        ({"url": "file:///etc/passwd"}, "must start with"),
        ({"url": "http://[::"}, "is not a URL"),
        ({"url": f"http://ann:x@{site.host}"}, "Authorization header"),
        ({"url": f"http://unknown.test:{site.port}"}, "could not be resolved"),
        ({"method": "TRACE"}, "can't be used"),
        ({"headers": {"Host": "other.test"}}, "Host can't differ"),
        ({"headers": {"A": "1\r\nB: 2"}}, "one line"),
        ({"json": {1}}, "can't be sent"),
        ({"json": 1, "body": "1"}, "not both"),
        ({"timeout": 0}, "above 0"),
    ]:
        assert said in ask(http, **{"url": site.url, **options}).error
    assert site.seen == []


@pytest.mark.parametrize(
    ("allow", "headers", "said"),
    [
        ("api.test", None, "must be a list"),
        ([], None, "names no host"),
        (["https://api.test/"], None, "no scheme"),
        (["*"], None, "is not a host"),
        (["api.test:70000"], None, "is not a host"),
        (["api.test"], {"other.test": SECRET}, "not allowed"),
        (["api.test"], SECRET, "must be {host"),
        (["api.test"], {"api.test": {"X-Key": f"{KEY}\nx"}}, "one line"),
    ],
)
def test_a_wrong_setting_is_explained_without_its_secret(allow, headers, said):
    with pytest.raises((TypeError, ValueError), match=said) as caught:
        Http(allow, headers=headers)
    assert KEY not in str(caught.value)
