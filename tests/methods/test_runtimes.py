"""Both runtimes against plain torch passes that are given the same noise by other means."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from tests.methods import networks
from triagate.errors import SetupError
from triagate.methods.members import compile_members
from triagate.methods.onnx.quantising import quantise_member
from triagate.methods.pytorch.checkpoint import chosen_architecture
from triagate.onboarding.export import export_onnx
from triagate.runtime import launches, noise, replay
from triagate.runtime.device import gpu_count
from triagate.runtime.members import load_member
from triagate.runtime.plan import Noise
from triagate.spec import Spec

DRAWS = 5
RUNTIMES = ["onnx", "torch"]
MODELS = {
    "Residual": "dropout",
    "UNet": "dropout",
    "UNet(dimensions=3)": "dropout",
    "Transformer": "dropout",
    "bayesian": "weights",
    "bayesian(style='local')": "weights",
}
aten = torch.ops.aten


class SameNoise(TorchDispatchMode):
    """Below Python, where all of torch's dropout has become bernoulli_."""

    def __init__(self, plan, draw):
        super().__init__()
        self.sites, self.draw = enumerate(plan.noise), draw

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func not in (aten.bernoulli_.float, aten.normal_.default, aten.randn_like.default):
            return func(*args, **(kwargs or {}))
        (number, site), like = next(self.sites), args[0]
        source = noise.uniform if func is aten.bernoulli_.float else noise.normal
        values = torch.from_numpy(source(f"key/{number}/{self.draw}", like.numel()))
        if func is aten.bernoulli_.float:
            values = values >= 1 - args[1] if site.kind == "keep" else values < args[1]
        values = values.view(like.shape)
        return values if func is aten.randn_like.default else like.copy_(values)


def cases_for(name):
    shape = (8, 8, 8) if "dimensions=3" in name else (12, 12)
    return np.random.default_rng(0).normal(size=(7, 1, *shape)).astype(np.float32)


def plain_passes(model, plan, cases):
    results = []
    for case, draw in itertools.product(cases, range(DRAWS)):
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), SameNoise(plan, draw) as mode:
            results.append(model(torch.from_numpy(case[None])).flatten().numpy())
        assert next(mode.sites, None) is None
    return np.reshape(results, (len(cases), DRAWS, -1))


def staged(member, cases):
    """As the ladder calls it, with no case left out."""
    state = [array[:, np.ones(len(cases), bool)] for array in member.start(cases)]
    (first, features), (rest, _) = member.run(state, range(2)), member.run(state, range(2, DRAWS))
    return np.concatenate([first, rest], axis=1), features


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    @cache
    def saved(name):
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp("model")
        model = chosen_architecture(f"{networks.__file__}:{name}", folder)
        torch.save(model.state_dict(), folder / "torch")
        return model, folder

    @cache
    def compile_one(name, runtime, sampling, insert_dropout=None):
        (model, source), cases = saved(name), cases_for(name)
        if runtime == "onnx" and not (source / "onnx").exists():
            export_onnx(model, torch.from_numpy(cases), source / "onnx", keep_dropout=True)
        arch = [f"{networks.__file__}:{name}"] * (runtime == "torch")
        spec = Spec(
            name="test",
            task="classification",
            classes=["a", "b", "c"],
            model={"files": [runtime], "output": "logits", "runtime": runtime, "arch": arch},
            input={"kind": "image" if cases.ndim == 4 else "volume", "size": cases.shape[2:]},
            uncertainty={"method": "mc_dropout", "insert_dropout": insert_dropout},
            data={"held_out": True},
        )
        folder = tmp_path_factory.mktemp("bundle")
        (plan,) = compile_members(spec, source, folder, sampling)

        def load(device="cpu", calibration=None, **options):
            chosen = plan if calibration is None else quantise_member(plan, folder, calibration)[0]
            return load_member(chosen, folder, "key", DRAWS, device, 1, **options)

        return model, plan, load

    return compile_one


@pytest.mark.parametrize(("name", "sampling"), MODELS.items())
def test_both_runtimes_equal_plain_passes_and_each_other(compiled, name, sampling):
    cases, results = cases_for(name), []
    for runtime in RUNTIMES:
        model, plan, load = compiled(name, runtime, sampling)
        for module in model.modules():
            frozen = type(module).__name__ in ("BatchNorm2d", "UNet")
            module.training = sampling == "dropout" and not frozen
        expected = plain_passes(model, plan, cases)
        outputs, hidden = staged(load(), cases)
        assert outputs == pytest.approx(expected, abs=1e-4)
        assert expected.std(axis=1).mean() > 5e-3
        assert plan.batched
        assert runtime == "onnx" or plan.vectorised
        results.append((outputs, hidden))
    outputs, features = zip(*results, strict=True)
    assert outputs[0] == pytest.approx(outputs[1], abs=1e-4)
    if "local" not in name:  # there, torch's are the squares of ONNX's
        assert features[0] == pytest.approx(features[1], abs=1e-4)


def test_noise_written_into_a_buffer_is_not_lost_under_vmap(compiled):
    model, plan, load = compiled("bayesian(style='buffer')", "torch", "weights")
    cases = cases_for("")
    assert staged(load(), cases)[0] == pytest.approx(plain_passes(model, plan, cases), abs=1e-4)
    assert (plan.batched, plan.vectorised) == (True, False)


@pytest.mark.parametrize("runtime", RUNTIMES)
class TestEachRuntime:
    @pytest.mark.parametrize("name", ["Residual", "Centred"])
    def test_without_sampling_it_equals_eval_mode(self, compiled, runtime, name):
        (model, plan, load), cases = compiled(name, runtime, "none"), cases_for(name)
        member = load()
        outputs, _ = member.run(member.start(cases), range(1))
        assert outputs == pytest.approx(plain_passes(model.eval(), plan, cases)[:, :1], abs=1e-4)
        assert (plan.varies, plan.batched) == (False, name == "Residual")

    def test_dropout_is_inserted_before_the_last_layer(self, compiled, runtime):
        (model, plan, load), cases = compiled("certain", runtime, "dropout", 0.25), cases_for("")
        by_hand = torch.nn.Sequential(*model[:-1], torch.nn.Dropout(0.25), model[-1])
        outputs, features = staged(load(), cases)
        assert outputs == pytest.approx(plain_passes(by_hand, plan, cases), abs=1e-4)
        hidden = model[:-1](torch.from_numpy(cases)).detach().numpy()
        assert features == pytest.approx(hidden, abs=1e-4)

    def test_random_weights_are_refused_where_nothing_samples_them(self, compiled, runtime):
        with pytest.raises(SetupError, match=r"would not repeat.*bayesian"):
            compiled("bayesian", runtime, "none")

    @pytest.mark.parametrize("name", ["Residual", "UNet", "Transformer", "bayesian"])
    def test_half_precision_is_close_and_not_the_same(self, compiled, runtime, name):
        *_, load = compiled(name, runtime, MODELS[name])
        full, half = (staged(load(half=half), cases_for(name))[0] for half in (False, True))
        assert half.dtype == np.float32
        assert 1e-6 < np.abs(half - full).max() < 0.01 * np.abs(full).max()

    @pytest.mark.parametrize("name", ["Residual", "UNet", "bayesian"])
    def test_the_gpus_padding_and_buffers_change_nothing(
        self, compiled, runtime, name, monkeypatch, caplog
    ):
        (*_, load), cases = compiled(name, runtime, MODELS[name]), cases_for(name)
        expected, _ = staged(load(), cases)
        monkeypatch.setitem(launches.LIMITS, "cpu", launches.LIMITS["cuda"])
        member, counts = load(), [7, 1, 3, 5, 4, 2] * 2
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda count: staged(member, cases[-count:])[0], counts))
        for count, outputs in zip(counts, results, strict=True):
            assert outputs == pytest.approx(expected[-count:], abs=1e-4)
        assert not caplog.records  # or it fell back to running without them

    @pytest.mark.skipif(gpu_count() > 0, reason="there is a GPU")
    def test_cuda_is_never_silently_the_cpu(self, compiled, runtime):
        with pytest.raises(SetupError, match="CUDA was asked for"):
            compiled("Residual", runtime, "dropout")[2]("cuda")


def test_a_replay_that_reads_stale_buffers_is_not_used():
    def plain(feed):
        return [feed["input"] * 2]

    replays = replay.Replays(plain, lambda recorded: lambda _: plain(recorded))
    assert replays({"input": np.ones(2)})[0].tolist() == [2, 2]


def test_launches_on_a_gpu_have_few_sizes_and_all_are_warmed_first():
    sizes, launcher = [], launches.Launcher((1, 4, 16, 64))

    def launch(cases):
        sizes.append(len(cases))
        return [cases]

    assert launcher.run(launch, "kind", 1, 20, axis=0)[0].tolist() == [0]
    assert launcher.run(launch, "kind", 35, 20, axis=0)[0].tolist() == list(range(35))
    assert sizes == [16, 4, 1, 1, 16, 16, 4]


def test_a_large_mask_takes_a_bit_a_value_and_is_the_same_mask():
    site = Noise(kind="keep", outer=2, inner=2**17 + 3, drop=0.3)
    draws = noise.Draws(site, "key", 8)
    assert draws._values.nbytes < 1.01 * 2 * 2**17
    assert (draws.take(range(5, 7))[:, 0, 1] == noise.drawn(site, "key", 6)).all()


@pytest.mark.parametrize("name", MODELS)
def test_int8_is_close_and_not_the_same_and_owes_nothing_to_the_batch(compiled, name):
    *_, load = compiled(name, "onnx", MODELS[name])
    cases = cases_for(name)
    member = load(calibration=np.concatenate([cases, -cases, cases[..., ::-1]]))
    full, whole = staged(load(), cases)[0], staged(member, cases)[0]
    assert 1e-6 < np.abs(whole - full).max() < 0.06 * np.abs(full).max()
    assert staged(member, cases[3:4])[0] == pytest.approx(whole[3:4], abs=1e-4)
