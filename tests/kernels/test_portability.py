"""The kernels give the same results whatever runs them."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from rl4co_like.envs import CVRPEnv
from rl4co_like.kernels.cpu import launch
from rl4co_like.models import EdgeAttentionPolicy

AFTER_FORK = """
import os, signal, torch
from rl4co_like.kernels.encoder import self_attention
torch.set_num_threads(2)
projections = torch.randn(4, 20, 192)
expected = self_attention(projections, 4)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if torch.equal(self_attention(projections, 4), expected) else 1)
raise SystemExit(os.wait()[1] != 0)
"""


def likelihood_and_gradient():
    torch.manual_seed(0)
    env = CVRPEnv(generator_params={"num_loc": 40}, seed=0)
    policy = EdgeAttentionPolicy(env)
    likelihood = policy(env.reset(batch_size=1), env, decode_type="multistart_greedy")["log_likelihood"]
    likelihood.sum().backward()
    return likelihood, policy.decoder.project_node_embeddings.weight.grad, policy.head_scales[-1].grad


@pytest.mark.parametrize("has_openmp", [True, False])
def test_one_instance_split_over_threads(has_openmp, monkeypatch):
    if not has_openmp:
        monkeypatch.setattr(launch, "_openmp_parallel", lambda: None)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(likelihood_and_gradient())
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_after_a_fork():
    assert subprocess.run([sys.executable, "-c", AFTER_FORK], timeout=300).returncode == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_on_a_processor_without_avx():
    """Eight lanes on plain SSE2, which has no fused multiply-add either."""
    here = Path(__file__).parent
    variables = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    script = "import sys, pytest; from rl4co_like.kernels.cpu.vectors import LANES; assert LANES == 8; "
    script += "sys.exit(pytest.main(['-q', '-x', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    # The dense kernels run only with AVX-512, and refusals do not depend on the processor.
    selection = [here / "test_decoder.py", here / "test_encoder.py", "-k", "not dense and not refuse"]
    result = subprocess.run(
        [sys.executable, "-c", script, *selection], env=variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
