"""An expert's surgery on an ONNX file, done once before the peer starts."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper


def with_masks(path, passes, one_image):
    """Fixed masks replace Dropout, and the first of them widens the batch by `passes`.

    So the trunk runs once. A graph for `one_image` needs no reshaping around the masks.
    """
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph, random = model.graph, np.random.default_rng(0)
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def constant(values):
        name = f"peer.{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def masked(node, draws_so_far):
        (source, rate, *_), target = node.input, node.output[0]
        keep = 1 - float(numpy_helper.to_array(constants[rate]))
        shape = [dim.dim_value for dim in shapes[source][1:]]
        mask = ((random.random([passes, *shape]) < keep) / keep).astype(np.float32)
        if one_image:
            return [helper.make_node("Mul", [source, constant(mask)], [target])]
        by_case = constant([-1, draws_so_far, math.prod(shape)])
        flat, product = f"{target}.flat", f"{target}.product"
        return [
            helper.make_node("Reshape", [source, by_case], [flat]),
            helper.make_node("Mul", [flat, constant(mask.reshape(passes, -1))], [product]),
            helper.make_node("Reshape", [product, constant([-1, *shape])], [target]),
        ]

    nodes, draws = [], 1
    for node in graph.node:
        if node.op_type == "Dropout":
            nodes += masked(node, draws)
            draws = passes
        elif node.op_type == "Reshape":  # the exporter ties it to the size of the input's batch
            nodes.append(helper.make_node("Flatten", node.input[:1], node.output))
        else:
            nodes.append(node)
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    graph.output[0].type.tensor_type.ClearField("shape")
    if one_image:
        graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    return model.SerializeToString()
