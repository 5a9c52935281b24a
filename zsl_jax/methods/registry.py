"""Methods by name: the built-in ones, and a researcher's own."""

import pkgutil
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from zsl_jax.contracts import SETTINGS, Method
from zsl_jax.errors import ZslError, did_you_mean
from zsl_jax.methods.baselines.ale import Ale
from zsl_jax.methods.baselines.cada_vae import CadaVae
from zsl_jax.methods.baselines.class_norm import ClassNorm
from zsl_jax.methods.baselines.dcn import Dcn
from zsl_jax.methods.baselines.eszsl import Eszsl
from zsl_jax.methods.baselines.fclswgan import Fclswgan
from zsl_jax.methods.baselines.relation_net import RelationNet
from zsl_jax.methods.baselines.sae import Sae
from zsl_jax.methods.baselines.zla import Zla
from zsl_jax.methods.class_encoder import ClassEncoder
from zsl_jax.methods.class_encoder_transductive import ClassEncoderTransductive
from zsl_jax.methods.ensemble import Ensemble
from zsl_jax.methods.fused import Fused
from zsl_jax.methods.fused_transductive import FusedTransductive
from zsl_jax.methods.gaussian import Gaussian
from zsl_jax.methods.gaussian_transductive import GaussianTransductive
from zsl_jax.methods.prototypical import Prototypical
from zsl_jax.methods.prototypical_gan import PrototypicalGan
from zsl_jax.methods.zero_shot import ZeroShot
from zsl_jax.options import Value, declared_options, option_values, with_options

_BUILT_IN: tuple[type[Method], ...] = (
    Prototypical,
    PrototypicalGan,
    ClassEncoder,
    ClassEncoderTransductive,
    Gaussian,
    GaussianTransductive,
    ZeroShot,
    Fused,
    FusedTransductive,
    Ensemble,
    Dcn,
    Eszsl,
    ClassNorm,
    RelationNet,
    Fclswgan,
    Ale,
    Sae,
    CadaVae,
    Zla,
)
_METHODS = {method.name: method for method in _BUILT_IN}

MethodClass = TypeVar("MethodClass", bound=type[Method])


def register(method: MethodClass) -> MethodClass:
    """Makes a `Method` subclass known by its `name`, to train and to open its runs. A decorator."""
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise ZslError(f"{method!r} is no method. Make it a subclass of zsl_jax.Method.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", getattr(method, "name", "")):
        raise ZslError(f'{method.__name__} needs a name in lower case, such as name = "my-method".')
    if method not in _BUILT_IN and _METHODS.get(method.name) in _BUILT_IN:
        raise ZslError(
            f"{method.name!r} is a built-in method. Give {method.__name__} another name."
        )
    if method.setting not in SETTINGS:
        raise ZslError(f"{method.__name__}.setting must be one of: {', '.join(SETTINGS)}.")
    defaults = method()
    declared_options(defaults)
    if defaults.is_trained and not (
        hasattr(defaults, "epochs") and hasattr(defaults, "batch_size")
    ):
        raise ZslError(
            f"{method.__name__} has steps, so it needs the options epochs and batch_size."
        )
    _METHODS[method.name] = method
    return method


def registered() -> dict[str, type[Method]]:
    return dict(_METHODS)


def method_class(name: str) -> type[Method]:
    """A registered method, or the one at `package.module:Class`, which is imported."""
    if ":" in name:
        try:
            found = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ZslError(
                f"Cannot import the method {name}: {error}. "
                "Install its package, or put its folder on PYTHONPATH."
            ) from error
        return register(found)
    for known, method in _METHODS.items():
        if known.replace("_", "-") == name.strip().lower().replace("_", "-"):
            return method
    raise ZslError(
        f"There is no method {name!r}.{did_you_mean(name, _METHODS)}\n"
        f"The methods are: {', '.join(_METHODS)}."
    )


def make_method(
    method: str | Method | type[Method],
    options: Mapping[str, Any] | None = None,
    preset: str | None = None,
) -> Method:
    """The method with the preset's values, and then the options."""
    if isinstance(method, Method):
        register(type(method))
    else:
        method = (method_class(method) if isinstance(method, str) else register(method))()
    return with_options(with_options(method, _preset(method, preset)), options or {})


def method_options(method: str | Method | type[Method]) -> dict[str, Value]:
    """A method's options, with their defaults."""
    return option_values(make_method(method))


def _preset(method: Method, name: str | None) -> Mapping[str, Any]:
    if name is None:
        return {}
    for known, values in method.presets.items():
        if known.lower() == name.strip().lower():
            return values
    raise ZslError(
        f"{method.name} has no preset {name!r}.{did_you_mean(name, method.presets)}\n"
        f"Its presets are: {', '.join(method.presets) or 'none'}."
    )
