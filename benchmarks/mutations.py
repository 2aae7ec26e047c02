"""Random damage to files, for `fuzz.py` and for the seeded tests that run it briefly.

A checksum or a length field stops nearly all plain damage at the door. So the mutators for archives mostly
damage what is inside, and wrap it up properly again.
"""

import gzip
import io
import json
import re
import zipfile
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

Mutator = Callable[[bytes, Random], bytes]

_SPLITS = (rb"(?<=\n)", rb"([\s,;]+)", rb"([\s,;]+)", rb"([\w.+-]+)")  # Lines, then tokens.
_NUMBERS = (0, 1, 2, 3, -1, 7, 255, 10**5, 10**7, 10**9, 10**12, 10**15, 2**63, 10**30, 0.5, 1e-300, 1e30)
_JUNK = (
    *(bytes([byte]) for byte in b'-+.,;:|e#"[]{}() \t\r\n\0\xff'),
    *(str(number).encode() for number in _NUMBERS),
    *b"nan inf 1e999 EOF null true 1,234 1.234,5 25:61 9:30pm depot".split(),
    *(text.encode() for text in ("", "\u0663", "\u00b2", "\u2028", "\ufeff", "\u2212" + "1")),
)
_VALUES = (
    *_NUMBERS,
    *_NUMBERS,
    None,
    True,
    "",
    "tsp",
    "os.system",
    float("nan"),
    [],
    [1, 10**9],
    {},
    {"a": 1},
)
_DTYPES = ("?", "u1", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "f8", ">f4", "c8", "S4")


def mutate_bytes(content: bytes, random: Random) -> bytes:
    """Flip a bit, overwrite a few bytes, or now and then drop or add some."""
    at = random.randrange(len(content) + 1)
    if random.random() < 0.5:
        flipped = bytes(byte ^ 1 << random.randrange(8) for byte in content[at : at + 1])
        return content[:at] + flipped + content[at + 1 :]
    length = random.choice((1, 2, 4, 8))
    new = random.choice((random.randbytes(length), b"\xff" * length, b"\0" * length))
    replaced = random.choice((length, length, length, length, 0, 2 * length, len(content)))
    return content[:at] + new + content[at + replaced :]


def mutate_text(content: bytes, random: Random) -> bytes:
    """One to three changes, each to bytes, to tokens or to lines."""
    for _ in range(random.choice((1, 1, 2, 3))):
        if random.random() < 0.2:
            content = mutate_bytes(content, random)
            continue
        parts = re.split(random.choice(_SPLITS), content)
        # Headers are short, and decide the most.
        at = random.randrange(random.choice((len(parts), len(parts), min(len(parts), 30))))
        new = random.choice(random.choice((_JUNK, parts))) * random.choice((1,) * 30 + (2, 50, 2000))
        parts[at : random.choice((at, *[at + 1] * 6, at + 3, None))] = [new[:100_000]]
        content = b"".join(parts)
    return content


def mutate_gzip(content: bytes, random: Random) -> bytes:
    if random.random() < 0.5:
        return mutate_bytes(content, random)
    return gzip.compress(mutate_text(gzip.decompress(content), random), mtime=0)


def mutate_value(value: Any, random: Random) -> Any:
    """A copy of nested lists and dicts with one part replaced, dropped or put under another's key."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.05:
        return random.choice(_VALUES)
    keys, copy = list(value) if isinstance(value, dict) else range(len(value)), value.copy()
    nested = [key for key in keys if isinstance(value[key], dict) and value[key]]
    key, chance = random.choice(random.choice((keys, nested or keys))), random.random()
    if chance < 0.05:
        del copy[key]
    else:
        copy[key] = value[random.choice(keys)] if chance < 0.1 else mutate_value(value[key], random)
    return copy


def mutate_json(content: bytes, random: Random) -> bytes:
    if random.random() < 0.3:
        return mutate_text(content, random)
    return json.dumps(mutate_value(json.loads(content), random)).encode()


def mutate_array(content: bytes, random: Random) -> bytes:
    """Change an npy file's bytes or the text of its header, or else its dtype, its shape or a number."""
    chance, end = random.random(), content.index(b"\n") + 1
    if chance < 0.2:
        return mutate_bytes(content, random)
    if chance < 0.5:
        header = mutate_text(content[10:end], random)[:60_000]
        return content[:8] + len(header).to_bytes(2, "little") + header + content[end:]
    array = np.load(io.BytesIO(content))
    with np.errstate(all="ignore"):
        if chance < 0.65:
            array = array.astype(random.choice(_DTYPES))
        elif chance < 0.8:
            axis = random.randrange(array.ndim)
            shapes = (array[..., None], array.T, array.ravel(), array[..., :0], array.repeat(2, axis))
            array = random.choice((*shapes, np.delete(array, 0, axis), array.take(0, axis)))
        else:
            array = array.astype(np.float64)
            array.flat[random.randrange(array.size)] = random.choice((*_NUMBERS, np.nan, np.inf, -np.inf))
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def mutate_safetensors(content: bytes, random: Random) -> bytes:
    """Change the bytes, the table of tensors, or the JSON that is kept in the metadata."""
    chance, end = random.random(), 8 + int.from_bytes(content[:8], "little")
    if chance < 0.25:
        return mutate_bytes(content, random)
    table = json.loads(content[8:end])
    if chance < 0.5 or "__metadata__" not in table:
        header = mutate_json(content[8:end], random)
    else:
        for key, text in table["__metadata__"].items():
            table["__metadata__"][key] = mutate_json(text.encode(), random).decode(errors="replace")
        header = json.dumps(table).encode()
    return len(header).to_bytes(8, "little") + header + content[end:]


def mutate_pickle(content: bytes, random: Random) -> bytes:
    return mutate_bytes(content, random) if random.random() < 0.7 else mutate_text(content, random)


_MEMBERS = {"npy": mutate_array, "json": mutate_json, "safetensors": mutate_safetensors, "pkl": mutate_pickle}


def mutate_zip(content: bytes, random: Random) -> bytes:
    """Change the archive's own bytes or its list of members, drop a member, or damage one."""
    chance = random.random()
    if chance < 0.25:
        start = random.choice((0, content.index(b"PK\x01\x02")))
        return content[:start] + mutate_bytes(content[start:], random)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members, comment = {name: archive.read(name) for name in archive.namelist()}, archive.comment
    described = [name for name in members if name.rpartition(".")[2] in _MEMBERS]
    name = random.choice(random.choice((described, list(members))))
    if chance < 0.3:
        del members[name]
    else:
        members[name] = _MEMBERS.get(name.rpartition(".")[2], mutate_bytes)(members[name], random)
    method = random.choice((zipfile.ZIP_STORED,) * 9 + (zipfile.ZIP_DEFLATED,))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.comment = comment
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, method)
    return stream.getvalue()


def mutate_xml_zip(content: bytes, random: Random) -> bytes:
    """A workbook, with the text of one member changed: mostly a sheet's."""
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        names = source.namelist()
        chosen = random.choices(names, [10 if "sheet" in name else 1 for name in names])[0]
        for name in names:
            target.writestr(
                name, mutate_text(source.read(name), random) if name == chosen else source.read(name)
            )
    return copy.getvalue()


def mutate_checkpoint(content: bytes, random: Random) -> bytes:
    """As `mutate_zip`, or change a value in the header or among the weights."""
    if random.random() < 0.6:
        return mutate_zip(content, random)
    import torch

    checkpoint = torch.load(io.BytesIO(content), weights_only=True)
    key = random.choice(("rl4co_like", "rl4co_like", "rl4co_like", "state_dict"))
    torch.save(checkpoint | {key: mutate_value(checkpoint[key], random)}, stream := io.BytesIO())
    return stream.getvalue()
