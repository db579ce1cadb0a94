"""runnel.hash."""

import hashlib
import hmac

import pytest

ALGORITHMS = ("md5", "sha1", "sha256")


def test_digests_agree_with_python(app):
    texts = ["abc", "é\0x", "long" * 500]
    steps = """:pipe(function(e)
        local hash = require "runnel.hash"
        for _, name in ipairs { "md5", "sha1", "sha256" } do
          e[name], e["hmac_" .. name] = hash[name](e._raw), hash.hmac(e._raw, "text", name)
        end
        e.hmac = hash.hmac("key", e._raw)
    end)"""
    for text, event in zip(texts, app.transform(steps, "\n".join(texts)), strict=True):
        data = text.encode()
        assert event["hmac"] == hmac.new(b"key", data, "sha256").hexdigest()
        for name in ALGORITHMS:
            assert event[name] == hashlib.new(name, data).hexdigest()
            assert event["hmac_" + name] == hmac.new(data, b"text", name).hexdigest()


def test_the_fast_hash_is_xxh3_and_a_bucket_is_its_remainder(app):
    steps = """:pipe(function(e)
        local hash = require "runnel.hash"
        e.empty, e.fast, e.bucket = hash.fast "", hash.fast(e._raw), hash.bucket(e._raw, 1000)
    end)"""
    [event] = app.transform(steps, "abc")
    assert event["empty"] == "2d06800538d394c2"
    assert event["bucket"] == int(event["fast"], 16) % 1000


@pytest.mark.parametrize("call, message", [
    ("md5(nil)", "the text must be a string, not nil"),
    ('hmac("k", "t", "crc")', 'no algorithm "crc"'),
    ('bucket("t", 0)', "a whole number from 1 up"),
])
def test_a_wrong_argument_is_named(app, call, message):
    app.pipeline(f'require("runnel.hash").{call}')
    assert message in app.cli("check", "pipeline.lua", status=2).stderr
