"""The INT8 form of a small residual network with dropout."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

from tests.support import write_model, write_project
from triagate.methods import compile_network
from triagate.methods.onnx.quantising import quantise_member
from triagate.methods.onnx.rounding import round_weights
from triagate.runtime.onnx_member import OnnxMember
from triagate.spec import read_spec

CASES = np.random.default_rng(1).normal(size=(64, 1, 12, 12)).astype(np.float32)


def write_residual(path, opset):
    random = np.random.default_rng(0)
    shapes = {"a": (8, 1, 3, 3), "b": (8, 8, 3, 3), "c": (8, 8, 3, 3), "d": (72, 3), "bias": (8,)}
    constants = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    constants["b"][0] = 0  # a dead channel, which is all bias
    constants |= {"zero": np.float32(0), "six": np.float32(6), "drop": np.float32(0.2)}
    same, halve = {"pads": [1] * 4}, {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        make_node("Conv", ["x", "a"], ["1"], **same),
        make_node("Relu", ["1"], ["2"]),
        make_node("MaxPool", ["2"], ["3"], **halve),
        make_node("Dropout", ["3", "drop"], ["4"])
        if opset > 11
        else make_node("Dropout", ["3"], ["4"], ratio=0.2),
        make_node("Conv", ["4", "b", "bias"], ["5"], **same),
        make_node("Clip", ["5", "zero", "six"], ["6"]),
        make_node("Conv", ["6", "c"], ["7"], **same),
        make_node("Add", ["7", "4"], ["8"]),
        make_node("Relu", ["8"], ["9"]),
        make_node("MaxPool", ["9"], ["10"], **halve),
        make_node("Flatten", ["10"], ["11"]),
        make_node("MatMul", ["11", "d"], ["y"]),
    ]
    write_model(path, nodes, constants)
    model = onnx.load(path)
    model.opset_import[0].version = opset
    onnx.save(model, path)


def kernels(path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path.with_suffix(".optimised"))
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    model = onnx.load(options.optimized_model_filepath, format="protobuf")
    return Counter(node.op_type for node in model.graph.node)


@pytest.mark.parametrize("opset", [11, 17])
def test_convolutions_sums_masks_and_pooling_stay_in_integers(tmp_path, opset):
    toml, _ = write_project(tmp_path, count=1)
    write_residual(tmp_path / "bars.onnx", opset)
    (plan,) = compile_network(read_spec(toml), tmp_path, tmp_path).members
    (quantised,) = quantise_member(plan, tmp_path, CASES)
    for file, convolutions in ((quantised.trunk, 1), (quantised.head, 2)):
        found = kernels(tmp_path / file)
        assert found["QLinearConv"] == convolutions
        assert found["QuantizeLinear"] == 1  # so nothing goes to float32 and back
        assert not {"Conv", "FusedConv", "Relu", "Clip", "Add"} & set(found)
    assert found["QLinearAdd"] == found["QLinearMul"] == 1

    members = (OnnxMember(each, tmp_path, "key", 4, "cpu", 1) for each in (plan, quantised))
    full, whole = (member.run(member.start(CASES), range(4))[0] for member in members)
    assert (whole - full).std() < 0.04 * full.std()


def test_rounding_errors_cancel_on_smooth_images_and_cannot_saturate():
    random = np.random.default_rng(0)
    images = random.normal(size=(8, 1, 40, 40)).cumsum(axis=2).cumsum(axis=3)
    weights = random.normal(size=(16, 1, 5, 5)).astype(np.float32)
    patches = np.lib.stride_tricks.sliding_window_view(images, (5, 5), (2, 3)).reshape(-1, 25)
    whole, steps = round_weights(weights.reshape(16, -1), np.zeros(16), np.cov(patches.T))
    exact = weights.reshape(16, -1) / steps[:, None]
    errors = [(patches @ (w - exact).T).std() for w in (whole.reshape(16, -1), np.rint(exact))]
    assert errors[0] < errors[1] / 2
    assert 2 * 255 * np.abs(whole.astype(int)).max() < 2**15
