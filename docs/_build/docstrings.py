"""Gives mkdocstrings the public names as `help()` sees them.

Reading the source would miss the estimators' docstrings, which are completed on import, and would
place each name in its private module.
"""

import inspect
import re
from itertools import groupby
from types import FunctionType

import griffe

import nestnet

PUBLIC_NAME = re.compile(rf"`((?:{'|'.join(nestnet.__all__)})(?:\.\w+)?)`")


class PublicNames(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for name in nestnet.__all__:
            public = getattr(nestnet, name)
            del pkg.members[name]
            describe = describe_class if inspect.isclass(public) else describe_function
            pkg.set_member(name, describe(name, public))


def describe_class(name, kind):
    text = inspect.getdoc(kind)
    # An estimator's page leaves to `PenalisedCV` all that the estimators share.
    base = nestnet.PenalisedCV
    shares = issubclass(kind, base) and kind is not base
    if shares:
        for entry in re.findall(r"^\S.*\n(?:    .*\n)+", inspect.getdoc(base) + "\n", re.MULTILINE):
            text = text.replace(entry, "")
        shared = "It also has the shared parameters, attributes and methods of `PenalisedCV`."
        text = text.replace("Parameters\n-", f"{shared}\n\nParameters\n-")
        text = text.replace("Attributes\n----------\n\n", "")
    # The signature gives the defaults.
    text = re.sub(" : default=.*", "", text)
    described = griffe.Class(name, docstring=docstring(text))
    if "\nParameters\n" in inspect.getdoc(kind):
        taken = parameters(kind)
        if shares:
            own = (each for each in taken if each.name not in parameters(base))
            rest = griffe.Parameter("shared", kind=griffe.ParameterKind.var_keyword)
            taken = griffe.Parameters(*own, rest)
        described.set_member("__init__", griffe.Function("__init__", parameters=taken))
    owners = [
        owner
        for owner in kind.__mro__
        if owner.__module__.startswith("nestnet") and not (shares and owner in base.__mro__)
    ]
    for member in dict.fromkeys(member for owner in owners for member in vars(owner)):
        value = inspect.getattr_static(kind, member)
        is_member = isinstance(value, property | classmethod | FunctionType)
        if member.startswith("_") or not is_member or not value.__doc__:
            continue
        if isinstance(value, property):
            described.set_member(member, griffe.Attribute(member, docstring=docstring(value.__doc__)))
        else:
            described.set_member(member, describe_function(member, getattr(kind, member)))
    return described


def describe_function(name, function):
    text = inspect.getdoc(function)
    return griffe.Function(name, parameters=parameters(function), docstring=docstring(text))


def parameters(function):
    """Without annotations, which are mostly `Any` or private aliases."""
    return griffe.Parameters(
        *(
            griffe.Parameter(
                each.name,
                kind=griffe.ParameterKind[each.kind.name.lower()],
                default=None if each.default is each.empty else repr(each.default),
            )
            for each in inspect.signature(function).parameters.values()
        )
    )


def docstring(text):
    """With a link from each public name to its entry."""
    linked = PUBLIC_NAME.sub(r"[`\1`][nestnet.\1]", text)
    read = griffe.Docstring(linked, parser="numpy", parser_options={"warn_missing_types": False})
    # The parser repeats an entry for each name on its line.
    for section in read.parsed:
        if section.kind is griffe.DocstringSectionKind.parameters:
            section.value = [
                griffe.DocstringParameter(", ".join(each.name for each in same), description=words)
                for words, same in groupby(section.value, lambda each: each.description)
            ]
    return read
