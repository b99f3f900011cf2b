"""Tunes a filter's process noise and its sensor's variance, so that its states fit a known truth."""

import torch

import fusegrad as fg

TRACKS, STEPS, PROCESS_NOISE, VARIANCE = 200, 50, 0.2, 3.0


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    truth = (PROCESS_NOISE**0.5 * torch.randn(TRACKS, STEPS, 2, dtype=torch.float64)).cumsum(1)
    mean = truth + VARIANCE**0.5 * torch.randn_like(truth)
    logs = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([logs], line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        noise, variance = logs.exp()
        states = fg.torch.track(
            mean, variance * torch.eye(2), torch.arange(STEPS), motion="random-walk", process_noise=noise
        )
        value = fg.torch.cost(states.mean, states.cov, "nll", target=truth).mean()
        optimiser.zero_grad()
        value.backward()
        return value

    optimiser.step(loss)
    print(f"process noise {logs[0].exp():.3f}, simulated {PROCESS_NOISE}")
    print(f"sensor variance {logs[1].exp():.3f}, simulated {VARIANCE}")


if __name__ == "__main__":
    main()
