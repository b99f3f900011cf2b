"""Trains a small network to state honest covariances, from nothing but the error of the fused estimate.

Three sensors see each object. Their noise grows with range, and is longest along the line of sight. The
network turns a sighting's range and bearing into a covariance, and the loss goes back to it through the
fusion.
"""

import torch

import fusegrad as fg

SENSORS = torch.tensor([[-10.0, 0.0], [10.0, 0.0], [0.0, 12.0]])


def simulate(objects: int) -> tuple[torch.Tensor, ...]:
    """The sightings' offsets from their sensors, their means, their objects, and where those really are."""
    truth, group = 16 * torch.rand(objects, 2) - 8, torch.arange(objects).repeat_interleave(len(SENSORS))
    sensor = SENSORS.repeat(objects, 1)
    along = truth[group] - sensor
    across = along.flip(1) * torch.tensor([-1, 1])
    mean = (
        truth[group] + 0.05 * along * torch.randn(len(group), 1) + 0.01 * across * torch.randn(len(group), 1)
    )
    return mean - sensor, mean, group, truth


def covariances(network: torch.nn.Module, offset: torch.Tensor) -> torch.Tensor:
    root = network(offset / 10).reshape(-1, 2, 2)
    return root @ root.mT + 1e-3 * torch.eye(2)


def report(name: str, network: torch.nn.Module, data: tuple[torch.Tensor, ...]) -> None:
    offset, mean, group, truth = data
    fused = fg.fuse(mean, covariances(network, offset), group, rule="information")
    score = fg.score(fused.mean, fused.cov, truth=truth).all
    print(f"{name}: fused error {score.rmse:.2f}, NEES {score.nees:.1f} (2 is honest)")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 4))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    held_out = simulate(2000)
    report("before", network, held_out)
    for _ in range(400):
        offset, mean, group, truth = simulate(256)
        fused = fg.torch.fuse(mean, covariances(network, offset), group, rule="information")
        loss = fg.torch.cost(fused.mean, fused.cov, cost="nll", target=(truth, None)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    report("after", network, held_out)


if __name__ == "__main__":
    main()
