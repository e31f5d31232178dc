"""Fit a CP decomposition, a sum of a few outer products, by gradient descent with momentum."""

import numpy as np

import shapetools as st

MODEL = "ir,jr,kr->ijk"
SHAPE, RANK = (30, 40, 50), 4
STEPS, LEARNING_RATE, MOMENTUM = 600, 0.05, 0.9


def random_factors(rng: np.random.Generator, length: float) -> list[np.ndarray]:
    """Their columns are about this long."""
    return [rng.normal(0, length / np.sqrt(extent), (extent, RANK)) for extent in SHAPE]


def main() -> None:
    rng = np.random.default_rng(0)
    target = st.einsum(MODEL, *random_factors(rng, 1))
    factors = random_factors(rng, 0.3)
    velocities = [np.zeros_like(factor) for factor in factors]
    for step in range(STEPS + 1):
        estimate, pullback = st.einsum_vjp(MODEL, *factors)
        residual = estimate - target  # the gradient of half the squared error
        if step % 100 == 0:
            print(f"step {step:3}: relative error {np.linalg.norm(residual) / np.linalg.norm(target):.1e}")
        pullback(residual, out=velocities, accumulate=True)
        for factor, velocity in zip(factors, velocities, strict=True):
            factor -= LEARNING_RATE * velocity
            velocity *= MOMENTUM


if __name__ == "__main__":
    main()
