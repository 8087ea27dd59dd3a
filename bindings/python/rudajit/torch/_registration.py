"""How a function becomes torch.ops.rudajit.NAME."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch.autograd import forward_ad

Function = TypeVar("Function", bound=Callable[..., Any])

_library = torch.library.Library("rudajit", "DEF")

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_UNUSUAL_KEYS = ~(
    torch._C.DispatchKeySet(torch._C.DispatchKey.BackendSelect).add(torch._C.DispatchKey.ADInplaceOrView).raw_repr()
)


def _has_tangent(argument: object) -> bool:
    if isinstance(argument, list):
        return any(map(_has_tangent, argument))
    return isinstance(argument, torch.Tensor) and forward_ad.unpack_dual(argument).tangent is not None


def _needs_dispatcher(arguments: Sequence[Any], places: Iterable[int]) -> bool:
    """Whether a call is more than its result: autograd, a subclass or no data among the tensors at those places."""
    for place in places:
        argument = arguments[place]
        if type(argument) in _PLAIN_TYPES:
            if (argument.requires_grad and torch.is_grad_enabled()) or argument.is_meta:
                return True
        elif type(argument) is list:
            if argument and _needs_dispatcher(argument, range(len(argument))):
                return True
        elif argument is not None:
            return True
    return False


def _is_watched() -> bool:
    """Whether a compiler, a tracer, a transform, a mode or the profiler would see an operation."""
    return (
        torch.compiler.is_compiling()
        or torch._C._dispatch_tls_local_include_set().raw_repr() & _UNUSUAL_KEYS != 0
        or torch._C._is_torch_function_mode_enabled()
        or torch.autograd.profiler._is_profiler_enabled
    )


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
        places = [place for place, each in enumerate(registered._schema.arguments) if "Tensor" in str(each.type)]

        def call(*arguments: object) -> object:
            # PyTorch would take a custom operation's tangent for zero.
            if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
                raise NotImplementedError(f"rudajit.torch.{name} has no forward-mode derivative")
            if _is_watched() or _needs_dispatcher(arguments, places):
                return registered(*arguments)
            # The way through the dispatcher and back into Python takes several times as long as a small kernel.
            return function(*arguments)

        return cast(Function, call)

    return register


def like_first(x: torch.Tensor, *_: object) -> torch.Tensor:
    return x.new_empty(x.shape)
