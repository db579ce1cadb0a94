"""Lines of any length that are likely to make a step search, copy or backtrack too much."""

UNITS = [
    b"a", b" ", b"0", b'"', b"\\", b"[", b"{", b"|", b",", b"=", b"<", b"\xff", "é".encode(),
    b"a ", b"a.", b"a@", b"a=", b'\\"', b'" ', b"] ", b" [", b"1 ", b"1:", b'{"a":', b"{} ", b'a="',
]
FILLERS = [b"a", b" ", b"a ", b'" "', b"\\", b"] [", b"|"]
NUMBERED = {"keys": (b"", b"k%d=1 "), "members": (b"{", b'"k%d":1,'), "columns": (b"", b"%d,")}


def repeated(unit, length):
    return (unit * (length // len(unit) + 1))[:length]


def numbered(start, form, length):
    items = b"".join(form % n for n in range(length // (len(form) + 2)))
    return start + items + (b'"z":1}' if start else b"")


def makers(typical):
    """Functions from a length to a line, by description. The step can read `typical`."""
    made = {"the typical line, repeated": lambda length: repeated(typical + b" ", length)}
    for unit in UNITS:
        made[f"{ascii(unit)[1:]} repeated"] = lambda length, u=unit: repeated(u, length) + b"!"
    for name, (start, form) in NUMBERED.items():
        made[f"many {name}"] = lambda length, start=start, form=form: numbered(start, form, length)
    # Swelling one part of a good line gets past a parser's first checks. Spoiling its end then
    # makes the parser try whatever other ways it has.
    for filler in FILLERS:
        for percent in (10, 35, 60, 100):
            at = len(typical) * percent // 100
            for ending, tail in (("", typical[at:]), (", cut short", typical[at:-3] + b"\x01")):
                made[f"{ascii(filler)[1:]} repeated at {percent}%{ending}"] = (
                    lambda length, head=typical[:at], filler=filler, tail=tail:
                    head + repeated(filler, length) + tail
                )
    return made
