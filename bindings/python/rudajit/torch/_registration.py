"""How a function becomes torch.ops.rudajit.NAME."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch.autograd import forward_ad

Function = TypeVar("Function", bound=Callable[..., Any])

_library = torch.library.Library("rudajit", "DEF")


def _has_tangent(argument: object) -> bool:
    if isinstance(argument, list):
        return any(map(_has_tangent, argument))
    return isinstance(argument, torch.Tensor) and forward_ad.unpack_dual(argument).tangent is not None


def operation(
    fake: Callable[..., Any],
    gradient: tuple[Callable[..., None], Callable[..., Any]] | None = None,
    mutates: Sequence[str] = (),
) -> Callable[[Function], Function]:
    """`fake` gives empty results of the right shapes, and `gradient` is (setup_context, backward)."""

    def register(function: Function) -> Function:
        name = function.__name__.removeprefix("_")

        def no_gradient(*_: object) -> NoReturn:
            raise NotImplementedError(f"rudajit.torch.{name} has no gradient")

        _library.define(
            name + torch.library.infer_schema(function, mutates_args=mutates), tags=[torch.Tag.pt2_compliant_tag]
        )
        _library.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"rudajit::{name}", fake, lib=_library)
        if not mutates:
            setup, backward = gradient or (None, no_gradient)
            torch.library.register_autograd(f"rudajit::{name}", backward, setup_context=setup, lib=_library)
        registered = getattr(torch.ops.rudajit, name).default

        def call(*arguments: object) -> object:
            # PyTorch would take a custom operation's tangent for zero.
            if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
                raise NotImplementedError(f"rudajit.torch.{name} has no forward-mode derivative")
            return registered(*arguments)

        return cast(Function, call)

    return register


def like_first(x: torch.Tensor, *_: object) -> torch.Tensor:
    return x.new_empty(x.shape)
