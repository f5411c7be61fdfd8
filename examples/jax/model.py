"""GPT-2's loss, over its weights as Hugging Face stores them."""

import jax
import jax.numpy as jnp
import optax

Weights = dict[str, jax.Array]
HEAD_SIZE = 64


def dense(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def norm(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def block(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    mixed = dense(weights, f"{name}.attn.c_attn", norm(weights, f"{name}.ln_1", x))
    query, key, value = (p.reshape(*x.shape[:2], -1, HEAD_SIZE) for p in jnp.split(mixed, 3, -1))
    attended = jax.nn.dot_product_attention(query, key, value, is_causal=True)
    x += dense(weights, f"{name}.attn.c_proj", attended.reshape(x.shape))
    hidden = jax.nn.gelu(dense(weights, f"{name}.mlp.c_fc", norm(weights, f"{name}.ln_2", x)))
    return x + dense(weights, f"{name}.mlp.c_proj", hidden)


def loss_of(weights: Weights, tokens: jax.Array) -> jax.Array:
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: tokens.shape[1]]
    for layer in range(sum(name.endswith("ln_1.bias") for name in weights)):
        x = block(weights, f"h.{layer}", x)
    logits = norm(weights, "ln_f", x[:, :-1]) @ weights["wte.weight"].T
    return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]))
