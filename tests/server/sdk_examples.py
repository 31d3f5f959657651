"""Makes examples of an SDK's request types from their annotations."""

import functools
import types
import typing
from typing import Required, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


class Word(str):
    """A string that may hold anything."""


def examples(annotation, given):
    """Values of a type. Together they take every branch of every union, and every field.

    `given(owner, field)` may return the values of a field that cannot hold just any word.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Required, typing.Annotated):
        return examples(arguments[0], given)
    if origin in (typing.Union, types.UnionType):
        return [value for branch in arguments for value in examples(branch, given)]
    if origin is typing.Literal:
        return list(arguments)
    if origin is dict or annotation is object:
        return [{"key": Word("word")}]
    if origin is not None:
        return [[value] for value in examples(arguments[0], given)]
    if is_typeddict(annotation):
        return _objects(annotation, given)
    # None of null, nor of the SDKs' reply objects, which are sent in the forms above.
    return {str: [Word("word")], int: [1], float: [1.5], bool: [True]}.get(annotation, [])


@functools.cache
def _objects(owner, given):
    hints = get_type_hints(owner, include_extras=True)
    choices = {name: given(owner, name) or examples(hint, given) for name, hint in hints.items()}
    first = {name: values[0] for name, values in choices.items()}
    others = [first | {name: value} for name, values in choices.items() for value in values[1:]]
    return [first, *others]


def with_each_word_longer(value, path=()):
    """Yields the keys and types that lead to a word, and `value` with that word lengthened."""
    if isinstance(value, Word):
        yield path, value + " and several more"
    elif isinstance(value, list):
        for inner, changed in with_each_word_longer(value[0], path) if value else ():
            yield inner, [changed]
    elif isinstance(value, dict):
        for key, member in value.items():
            for inner, changed in with_each_word_longer(member, (*path, value.get("type"), key)):
                yield inner, value | {key: changed}
