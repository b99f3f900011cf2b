"""Agreement, given weights, fusing within senders, and sparse numbers."""

import copy
import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import gaussians, sightings

import fusegrad as fg

GROUP = np.array([1, 0, 1, 0, 0, 1, 0, 1])
SENDER = np.array([0, 0, 0, 5, 5, 5, 9, 0])


@pytest.mark.parametrize("rule", ["information", "intersection"])
def test_agreement_is_the_chi_squared_of_the_residuals(rng, rule):
    mean, cov = gaussians(rng, 8, 3)
    fused = fg.fuse(mean, cov, GROUP, rule)
    residual = mean - fused.mean[GROUP]
    summands = np.einsum("ni,nij,nj->n", residual, np.linalg.inv(cov), residual)
    np.testing.assert_allclose(fused.agreement, np.bincount(GROUP, summands), 1e-12)
    for twin in copy.deepcopy(fused), pickle.loads(pickle.dumps(fused)):
        np.testing.assert_array_equal(twin.agreement, fused.agreement)


def test_a_reused_result_has_the_agreement_of_its_last_call(rng):
    mean, cov = gaussians(rng, 8, 3)
    fused = fg.fuse(mean, cov, GROUP)
    first = fused.agreement.copy()
    np.testing.assert_allclose(fg.fuse(2 * mean, cov, GROUP, out=fused).agreement, 4 * first, 1e-12)
    assert fg.fuse(mean, cov, GROUP, "average", out=fused).agreement is None
    np.testing.assert_array_equal(fg.fuse(mean, cov, GROUP, out=fused).agreement, first)


def test_given_weights_replace_the_optimal_ones_at_any_dimension(rng):
    mean, cov = gaussians(rng, 2, 40)
    fused = fg.fuse(mean, cov, [0, 0], "intersection", member_weight=[3, 1])
    np.testing.assert_array_equal(fused.weight, [0.75, 0.25])
    information = np.einsum("n,nij->ij", fused.weight, np.linalg.inv(cov))
    np.testing.assert_allclose(fused.cov[0] @ information, np.eye(40), atol=1e-12)


def test_pytorch_differentiates_given_weights_and_both_stages(rng):
    torch = pytest.importorskip("torch")
    leaves = [torch.tensor(x, requires_grad=True) for x in (*gaussians(rng, 8, 2), rng.uniform(1, 2, 8))]

    def results(mean, cov, weight):
        pooled = {"within": "intersection", "sender": SENDER}
        return (
            fg.torch.fuse(mean, cov, GROUP, "intersection", member_weight=weight).mean,
            fg.torch.cost(mean, cov, "nll", group=GROUP, through="intersection", member_weight=weight),
            fg.torch.fuse(mean, cov, GROUP, **pooled).cov,
            fg.torch.cost(mean, cov, "disagreement", group=GROUP, **pooled),
        )

    assert torch.autograd.gradcheck(results, leaves)


def test_dask_fuses_within_senders(rng):
    mean, cov = gaussians(rng, 8, 1)
    columns = {"sender": SENDER, "object": GROUP, "counter": 1, "mean_0": mean[:, 0], "cov_0_0": cov[:, 0, 0]}
    messages = dd.from_pandas(pd.DataFrame(columns), npartitions=2)
    got = fg.dask.fuse(messages, "information", keep="all", within="intersection").compute(scheduler="sync")
    want = fg.fuse(mean, cov, GROUP, within="intersection", sender=SENDER)
    np.testing.assert_array_equal(got.sort_values("object").mean_0, want.mean[:, 0])


def test_within_is_refused_without_a_fusion(rng):
    with pytest.raises(ValueError, match="need group"):
        fg.gradients(*gaussians(rng, 8, 1), "nll", within="average", sender=SENDER)


def test_sparse_numbers_work_or_are_refused(rng):
    mean, cov, sender, group, _ = sightings(rng, [1, 1, 1], 20)
    sparse = group * 10**8
    np.testing.assert_array_equal(
        *(fg.gradients(mean, cov, "nll", group=each, through="average").grad_mean for each in (group, sparse))
    )
    np.testing.assert_array_equal(
        *(fg.consistency(mean, cov, sender, each).average for each in (group, sparse))
    )
    with pytest.raises(ValueError, match="number the groups from 0"):
        fg.fuse(mean, cov, sparse)
    with pytest.raises(ValueError, match="number the senders from 0"):
        fg.consistency(mean, cov, sender * 10**9, group)


def test_a_precise_sender_does_not_spoil_the_consistency_of_the_others(rng):
    sender, group = np.tile([0, 1, 2], 2000), np.repeat(np.arange(2000), 3)
    sigma = np.array([1e-9, 1, 1])[sender, None]
    found = fg.consistency(sigma * rng.normal(size=(6000, 1)), sigma[..., None] ** 2, sender, group)
    np.testing.assert_allclose(found.average, 1, 0.1)


def test_a_bad_first_row_does_not_set_the_dimension_of_a_file(tmp_path):
    rows = [{"mean": [0, 0], "cov": [[-1, 0], [0, -1]]}, {"mean": [1], "cov": [[1]]}]
    path = tmp_path / "m.jsonl"
    path.write_text("".join(json.dumps(row | {"sender": "a", "object": "x"}) + "\n" for row in rows))
    with pytest.warns(fg.SetAsideWarning):
        assert fg.read_messages(path, keep="all").mean.tolist() == [[1]]
