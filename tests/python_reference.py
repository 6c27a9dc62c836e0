"""`docs/python.md`, made from the docstrings. `python -m tests.surface` writes it."""

import ast
import inspect
import re
import textwrap
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import raterseg
from raterseg.model import settings
from tests.public import members, parameters, public_names, result_parts

PAGE = Path(__file__).parents[1] / "docs/python.md"
_TOPICS = {
    "Data": ("data", "discovery", "core"),
    "Auditing and fusing": ("audit", "fusion", "labelling"),
    "Training and predicting": ("training", "inference"),
    "Scoring and comparing": ("evaluation", "comparison", "report"),
    "Measures": ("measures",),
    "Fusion rules": ("consensus",),
    "Losses": ("losses",),
    "Your own training loop": ("torch_dataset", "methods.batch"),
    "Your own method": ("methods", "training.contract"),
    "Errors": ("core.errors",),
}
"""Each heading's packages and modules. The longest match decides."""
_PIPE = r"\|"
_SETTINGS = {setting.name: setting.metadata["help"] for setting in settings.ALL}


def sections(docstring):
    """A docstring's prose under "", and its `Args`, `Returns` and so on under their names."""
    prose, *rest = re.split(r"^([A-Z]\w+):$", inspect.cleandoc(docstring or ""), flags=re.MULTILINE)
    texts = (textwrap.dedent(text).strip() for text in rest[1::2])
    return {"": prose.strip()} | dict(zip(rest[::2], texts, strict=True))


def entries(section):
    """The `name: text` items of a section, each on one line."""
    _, *parts = re.split(r"^\**(\w+):", section, flags=re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def arguments(function):
    """What is said of each argument. The settings of a training have their help in `settings.py`."""
    said = entries(sections(function.__doc__).get("Args", ""))
    said = (_SETTINGS if hasattr(function, "__wrapped__") else {}) | said
    return {each.name: said.get(each.name, "") for each in parameters(function)}


def attributes(kind):
    """What is said of each public attribute: by its property, under its field, or in `Attributes`."""
    said = entries(sections(kind.__doc__).get("Attributes", ""))
    for field, text in pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
            said[field.target.id] = text.value.value
    for name, member in members(kind).items():
        if isinstance(member, property | cached_property) and member.__doc__:
            said[name] = sections(member.__doc__)[""]
    plain = (name for name, member in members(kind).items() if not inspect.isfunction(member))
    return {name: " ".join(said.get(name, "").split()) for name in plain}


def documented():
    """Everything that gets a heading: the public names, and after each class its methods."""
    for name, public in public_names():
        yield name, public
        if inspect.isclass(public):
            yield from ((f"{name}.{key}", each) for key, each in members(public).items() if inspect.isfunction(each))


def python_reference():
    by_topic = {topic: [] for topic in _TOPICS}
    # Functions come first, as most classes are their results.
    for name, public in sorted(public_names(), key=lambda pair: inspect.isclass(pair[1])):
        by_topic[_topic(public)].append((name, public))
    blocks = ["# Python", sections(raterseg.__doc__)[""].partition("\n\n")[2]]
    index = {
        f"[{topic}](#{_anchor(topic)})": ", ".join(
            f"[`{name}`](#{_anchor(_heading(name, public))})" for name, public in names if not inspect.ismodule(public)
        )
        for topic, names in by_topic.items()
    }
    blocks.append(_table("Topic | Names", index))
    for topic, names in by_topic.items():
        blocks.append(f"## {topic}")
        for name, public in names:
            blocks += _described(name, public, "###")
    blocks.append("## Within results")
    for kind in result_parts():
        blocks += _described(kind.__name__, kind, "###")
    return "\n\n".join(block for block in blocks if block) + "\n"


def _topic(public):
    module = f"{getattr(public, '__module__', public.__name__)}."
    matches = {
        part: topic for topic, parts in _TOPICS.items() for part in parts if module.startswith(f"raterseg.{part}.")
    }
    assert matches, f"Give {module} a place in _TOPICS."
    return matches[max(matches, key=len)]


def _described(name, public, level):
    said = sections(public.__doc__)
    if inspect.ismodule(public):
        return [said[""]]
    is_called = inspect.isfunction(public) or "Args" in said
    blocks = [f"{level} {_heading(name, public)}", _signature(name, public) if is_called else "", said[""]]
    if is_called:
        blocks.append(_table("Argument | Meaning", {f"`{key}`": text for key, text in arguments(public).items()}))
    if inspect.isclass(public):
        meanings = attributes(public)
        blocks.append(_table("Attribute | Meaning", {f"`{key}`": text for key, text in meanings.items() if text}))
        if plain := ", ".join(f"`{key}`" for key, text in meanings.items() if not text):
            blocks.append(f"**{'Further attributes' if any(meanings.values()) else 'Attributes'}:** {plain}.")
    blocks += [f"**{key}:** {said[key]}" for key in said if key not in ("", "Args", "Attributes", "Example")]
    if "Example" in said:
        blocks.append(f"```pycon\n{said['Example']}\n```")
    for key, member in members(public).items() if inspect.isclass(public) else ():
        if inspect.isfunction(member):
            blocks += _described(f"{name}.{key}", member, "####")
    return blocks


def _heading(name, public):
    """`scan` and `Scan` would otherwise share an anchor."""
    return f"class {name}" if inspect.isclass(public) else name


def _signature(name, function):
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters(function)])
    return "```text\n" + textwrap.fill(f"{name}{bare}", 110, subsequent_indent="    ", break_on_hyphens=False) + "\n```"


def _table(header, rows):
    lines = [f"| {key} | {text.replace('|', _PIPE)} |" for key, text in rows.items()]
    return "\n".join([f"| {header} |", "|---|---|", *lines]) if lines else ""


def _anchor(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
