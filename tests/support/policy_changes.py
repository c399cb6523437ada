"""Ways in which users change a policy. Each works on a built model of PPO's or ours, in place."""

import copy

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn
from torch.nn.utils import parametrize


def _reclassed(model, **methods):
    model.policy.__class__ = type("Changed", (type(model.policy),), methods)


def _new_optimizer(policy, weights=None):
    policy.optimizer = torch.optim.Adam(weights or policy.parameters(), 1e-3)


def hook_on_the_output(model):
    model.policy.action_net.register_forward_hook(lambda _, __, outputs: outputs.flip(1) * 2)


def hook_on_the_inputs(model):
    model.policy.mlp_extractor.policy_net.register_forward_pre_hook(lambda _, given: -given[0])


def hook_on_both_latents(model):
    """It fires in `forward` and `evaluate_actions`, and not in `get_distribution`."""
    model.policy.mlp_extractor.register_forward_hook(lambda _, __, latents: (-latents[0], latents[1]))


def hook_on_the_value(model):
    model.policy.value_net.register_forward_hook(lambda _, __, values: 3 * values + 1)


def hook_on_the_extractor(model):
    model.policy.features_extractor.register_forward_hook(lambda _, __, features: features.flip(1))


def hook_on_a_gradient(model):
    model.policy.action_net.bias.register_hook(torch.zeros_like)


def own_distribution(model):
    def distribution(self, latent):
        return ActorCriticPolicy._get_action_dist_from_latent(self, latent.roll(1, dims=1))

    _reclassed(model, _get_action_dist_from_latent=distribution)


def own_features(model):
    """As above, `get_distribution` does not call it."""

    def extract_features(self, obs):
        features = ActorCriticPolicy.extract_features(self, obs)
        return (-features[0], features[1]) if isinstance(features, tuple) else features * 0.5

    _reclassed(model, extract_features=extract_features)


def method_of_one_layer(model):
    layer = model.policy.action_net
    layer.forward = lambda latent: -nn.Linear.forward(layer, latent)


def parametrized(model):
    parametrize.register_parametrization(model.policy.mlp_extractor.policy_net[0], "weight", nn.Tanhshrink())


def frozen_actor_layer(model):
    model.policy.mlp_extractor.policy_net[0].requires_grad_(False)


def frozen_critic_body(model):
    model.policy.mlp_extractor.value_net.requires_grad_(False)


def frozen_critic_head(model):
    model.policy.value_net.requires_grad_(False)


def frozen_actor(model):
    for name, weight in model.policy.named_parameters():
        weight.requires_grad_("value_net" in name)


def left_out_of_the_optimizer(model):
    _new_optimizer(model.policy, [w for name, w in model.policy.named_parameters() if "action_net" not in name])


def replaced_policy(model):
    model.policy = copy.deepcopy(model.policy)
    model.policy.action_net.weight.data *= -1


def replaced_activation(model):
    model.policy.mlp_extractor.policy_net[1] = nn.Softsign()


def added_layer(model):
    model.policy.mlp_extractor.policy_net.append(nn.LayerNorm(model.policy.mlp_extractor.latent_dim_pi))
    _new_optimizer(model.policy)


def loaded_from_a_vector(model):
    """It gives every weight new memory."""
    model.policy.load_from_vector(-model.policy.parameters_to_vector())


def unchanged(model):
    pass


CHANGES = [
    unchanged,
    hook_on_the_output,
    hook_on_the_inputs,
    hook_on_both_latents,
    hook_on_the_value,
    hook_on_the_extractor,
    hook_on_a_gradient,
    own_distribution,
    own_features,
    method_of_one_layer,
    parametrized,
    frozen_actor_layer,
    frozen_critic_body,
    frozen_critic_head,
    frozen_actor,
    left_out_of_the_optimizer,
    replaced_policy,
    replaced_activation,
    added_layer,
    loaded_from_a_vector,
]
