"""Restoring the networks and optimisers that a user's algorithm keeps beside its policy."""

import io

import cloudpickle
import torch


def restored(name: str, new: object, saved: object) -> object:
    """The value for an attribute of a model that has just been built.

    SB3 pickles each attribute alone, so a saved optimiser holds copies of its weights, and would train only those.
    Whatever holds weights is therefore kept as it was built, and filled from the saved one.
    """
    if not _holds_weights(saved):
        return saved
    if isinstance(new, torch.Tensor) and isinstance(saved, torch.Tensor):
        new.data.copy_(saved.data)
    elif hasattr(new, "load_state_dict") and hasattr(saved, "state_dict"):
        new.load_state_dict(saved.state_dict())
    elif isinstance(new, dict) and isinstance(saved, dict) and new.keys() == saved.keys():
        new.update({key: restored(name, new[key], part) for key, part in saved.items()})
    elif isinstance(new, list | tuple) and isinstance(saved, list | tuple) and len(new) == len(saved):
        for pair in zip(new, saved, strict=True):
            restored(name, *pair)
    else:
        raise ValueError(
            f"The run cannot go on, since its algorithm's {name} holds weights that cannot be tied to a new model. "
            "Make it in _setup_model, with state_dict and load_state_dict; or start again with --overwrite."
        )
    return new


def _holds_weights(value: object) -> bool:
    class Search(cloudpickle.Pickler):
        found = False

        def persistent_id(self, thing: object) -> bool | None:
            self.found |= isinstance(thing, torch.nn.Parameter)
            return isinstance(thing, torch.Tensor) or None

    (search := Search(io.BytesIO())).dump(value)
    return search.found
