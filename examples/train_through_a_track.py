"""Trains a small network to state a sensor's variance, with no truth, from how well the track predicts.

The sensor sees moving objects, and its noise grows with a reading of glare that comes with each sighting.
"""

import torch

import fusegrad as fg

STEPS, PROCESS_NOISE = 40, 0.05


def deviation(glare: torch.Tensor) -> torch.Tensor:
    return 0.1 + 2 * glare**2


def simulate(tracks: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Sightings of shape [tracks, STEPS, 2], one a second, and the glare at each."""
    truth = (PROCESS_NOISE**0.5 * torch.randn(tracks, STEPS, 2)).cumsum(1)
    glare = torch.rand(tracks, STEPS, 1)
    return truth + deviation(glare) * torch.randn_like(truth), glare


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.03)
    for _ in range(300):
        mean, glare = simulate(64)
        var = network(glare).exp().expand_as(mean)
        states = fg.torch.track(
            mean, var=var, time=torch.arange(STEPS), motion="random-walk", process_noise=PROCESS_NOISE
        )
        optimiser.zero_grad()
        states.cost.mean().backward()
        optimiser.step()
    for glare in torch.tensor([[0.3], [0.6], [0.9]]):
        learnt = network(glare).exp().sqrt().item()
        print(f"glare {glare.item():.1f}: deviation {learnt:.2f}, simulated {deviation(glare).item():.2f}")


if __name__ == "__main__":
    main()
