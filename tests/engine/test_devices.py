import pytest
import torch

from tailflower import InputError


@pytest.fixture
def small(federation, images):
    def make(**settings):
        sites = {f"site-{n}": images([0, 0, 0, 1, 2] * n + [0], n) for n in (2, 3)}
        settings = {"train": {"batch_size": 8}, "relabel": {"round": 2}} | settings
        return federation(rounds=2, sites=sites, test=images(range(3)), **settings)

    return make


@pytest.mark.parametrize("engine", ["auto", "batched"])
def test_every_tensor_is_on_the_right_device(small, pretend_gpu, strategy, engine):
    settings = {"strategy": strategy, "model": {"name": "cnn"}, "engine": engine}
    settings["data"] = {"augment": True}
    with pretend_gpu() as gpu:
        there = small(device="auto", **settings).run()
    assert gpu.kernels > 100
    torch.testing.assert_close(there.model, small(**settings).run().model, atol=1e-4, rtol=0)


def test_the_pooled_head_is_made_across_devices(small, pretend_gpu):
    strategy = {"name": "auto", "pooled_statistics": True}
    with pretend_gpu():
        there = small(device="cuda", strategy=strategy).run().result.test
    assert there == small(strategy=strategy).run().result.test


@pytest.mark.parametrize("engine", ["auto", "batched"])
def test_more_steps_bring_no_more_waits_for_the_device(small, pretend_gpu, engine):
    waits = []
    for epochs in (1, 3):
        with pretend_gpu() as gpu:
            train = {"epochs": epochs, "batch_size": 4}
            settings = {"strategy": "auto", "data": {"augment": True}, "model": {"name": "cnn"}}
            small(device="cuda", engine=engine, train=train, **settings).step()
        waits.append(gpu.waits)
    assert waits[0] == waits[1] > 0


def test_a_gpu_is_used_only_when_asked_for(small, pretend_gpu):
    with pretend_gpu() as gpu:
        small().run()
    assert gpu.kernels == 0


def test_without_a_gpu_auto_takes_the_cpu_and_cuda_is_refused(small, monkeypatch, assert_same_bits):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_same_bits(small(device="auto").run().model, small().run().model)
    with pytest.raises(InputError, match=r"device: torch finds no CUDA GPU.*auto or cpu"):
        small(device="cuda")


@pytest.mark.parametrize("engine", ["plain", "auto", "batched"])
def test_bfloat16_stays_near_float32_and_keeps_float32_weights(small, strategy, engine):
    exact, mixed = (
        small(strategy=strategy, engine=engine, train={"precision": precision, "batch_size": 8})
        .step()
        .model
        for precision in ("float32", "bfloat16")
    )
    torch.testing.assert_close(mixed, exact, atol=0.03, rtol=0)
    assert any(not torch.equal(mixed[name], exact[name]) for name in exact)
