"""Settings from a `.yml` of the RL Zoo. The Zoo runs parts of such a file as Python; here none of it is run."""

import ast
from pathlib import Path

import yaml

from nightmare_base.arguments import suggestion
from nightmare_envs.lab.settings.names import env_name, env_spec
from nightmare_envs.lab.settings.run import Options
from nightmare_envs.lab.settings.values import count, literal, truth

_COUNTS = {"n_timesteps": "steps", "n_envs": "n_envs", "frame_stack": "frame_stack"}
_UNSUPPORTED = ("callback", "vec_env_wrapper", "monitor_kwargs")
_MODULES = {"nn": "torch.nn", "th": "torch"}
_BARE_NAMES = {
    "HerReplayBuffer": "stable_baselines3:HerReplayBuffer",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like:RMSpropTFLike",
}


def zoo_settings(path: Path, env: str) -> Options:
    """The file's entry for this env, as fields of a `Run`."""
    entry = {str(name).strip().lower(): value for name, value in _entry(path, env).items()}
    try:
        return _settings({name: _value(value) for name, value in entry.items()})
    except (ValueError, SyntaxError) as error:
        raise ValueError(f"{path}: {error}") from None


def _entry(path: Path, env: str) -> Options:
    try:
        entries = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(entries, dict):
        raise ValueError(f"{path} must have an entry of settings for each env id, as the RL Zoo's files do.")
    by_id = {str(id).strip().lower(): entry for id, entry in entries.items()}
    name, is_atari = env_name(env), "AtariEnv" in str(env_spec(env).entry_point)
    entry = by_id.get(name.lower()) or by_id.get("atari" if is_atari else "default")
    if not isinstance(entry, dict):
        raise ValueError(f"{path} has no settings for {name}.{suggestion(name, entries)}")
    return entry


def _settings(entry: Options) -> Options:
    if refused := [name for name in _UNSUPPORTED if name in entry]:
        raise ValueError(f"{refused[0]} is not supported. Remove it, or train with the Zoo itself.")
    settings: Options = {field: count(name, entry.pop(name)) for name, field in _COUNTS.items() if name in entry}
    if "normalize" in entry:
        normalize = entry.pop("normalize")
        settings["normalize"] = normalize if isinstance(normalize, dict) else truth("normalize", normalize)
    if wrappers := entry.pop("env_wrapper", None):
        settings["wrappers"] = [_wrapper(one) for one in (wrappers if isinstance(wrappers, list) else [wrappers])]
    if kind := entry.pop("noise_type", None):
        if "noise_std" not in entry:
            raise ValueError("noise_type needs a noise_std.")
        entry["action_noise"] = f"{kind.strip()}:{entry.pop('noise_std')}"
    if isinstance(kind := entry.get("replay_buffer_class"), str):
        entry["replay_buffer_class"] = _class_name(kind)
    if isinstance(policy := entry.pop("policy", None), str):
        settings["policy"] = _class_name(policy)
    return settings | {"env_options": entry.pop("env_kwargs", None) or {}, "options": entry}


def _wrapper(given: str | Options) -> tuple[str, Options]:
    name, options = (given, {}) if isinstance(given, str) else next(iter(given.items()))
    return _class_name(name), options or {}


def _value(value: object) -> object:
    if isinstance(value, dict):
        return {name: _value(part) for name, part in value.items()}
    if not isinstance(value, str):
        return value
    if (text := value.strip()).lower().startswith("lin_"):
        return f"linear:{float(text[4:])}:0"
    return _expression(ast.parse(text, mode="eval").body) if text.startswith(("dict(", "{")) else literal(text)


def _expression(node: ast.expr) -> object:
    """Literals, `dict(...)`, and classes such as `nn.ReLU`."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]):
            return {keyword.arg: _expression(keyword.value) for keyword in node.keywords}
        case ast.Dict():
            return {
                _expression(key): _expression(part) for key, part in zip(node.keys, node.values, strict=True) if key
            }
        case ast.List() | ast.Tuple():
            return [_expression(item) for item in node.elts]
        case ast.Name() | ast.Attribute():
            return _class_name(ast.unparse(node))
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is code. Only literals, dict(...) and class names are read.") from None


def _class_name(dotted: str) -> str:
    module, _, name = dotted.rpartition(".")
    if not (module and name) or ":" in dotted:
        return _BARE_NAMES.get(dotted, dotted)
    first, dot, rest = module.partition(".")
    return f"{_MODULES.get(first, first)}{dot}{rest}:{name}"
