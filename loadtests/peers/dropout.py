"""MC dropout on mosec and ONNX Runtime, tuned by hand for models/blood-cells.

The trunk runs once, and the 20 passes as one batch. The masks are drawn once and built into the
graph, which is faster than Dropout nodes. Only the cases sent to review are written to Redis.
"""

import io
import json
import os
import uuid

import mosec
import numpy as np
import onnx
import onnxruntime
import redis
from PIL import Image

PASSES = 20


def with_masks(path):
    """The first product broadcasts one image's trunk to a batch of PASSES."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph, random = model.graph, np.random.default_rng(0)
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Dropout":
            keep = 1 - float(onnx.numpy_helper.to_array(constants[node.input[1]]))
            shape = [PASSES, *(dim.dim_value for dim in shapes[node.input[0]][1:])]
            mask = ((random.random(shape) < keep) / keep).astype(np.float32)
            graph.initializer.append(onnx.numpy_helper.from_array(mask, f"{node.name}.mask"))
            inputs = [node.input[0], f"{node.name}.mask"]
            node.CopyFrom(onnx.helper.make_node("Mul", inputs, node.output[:1]))
    del graph.value_info[:]
    graph.output[0].type.tensor_type.ClearField("shape")
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    for node in graph.node:
        if node.op_type == "Reshape":
            node.CopyFrom(onnx.helper.make_node("Flatten", node.input[:1], node.output))
    return model.SerializeToString()


def entropy(probabilities):
    return -(probabilities * np.log(probabilities + 1e-30)).sum(axis=-1)


class Classifier(mosec.Worker):
    def __init__(self):
        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        model = with_masks(os.environ["PEER_MODEL"])
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.redis = redis.Redis.from_url(os.environ["PEER_REDIS_URL"], protocol=2)

    def deserialize(self, data):
        pixels = np.asarray(Image.open(io.BytesIO(data)), dtype=np.float32)
        return data, (pixels.transpose(2, 0, 1)[None] / 127.5 - 1)

    def forward(self, data):
        cases = data if isinstance(data, list) else [data]
        logits = np.stack([self.session.run(None, {"input": tensor})[0] for _, tensor in cases])
        passes = np.exp(logits - logits.max(axis=2, keepdims=True))
        passes /= passes.sum(axis=2, keepdims=True)
        means = passes.mean(axis=1)
        totals, aleatorics = entropy(means).tolist(), entropy(passes).mean(axis=1).tolist()
        replies, writes = [], self.redis.pipeline(transaction=False)
        for (file, _), mean, total, aleatoric in zip(cases, means, totals, aleatorics, strict=True):
            reply = {
                "case_id": uuid.uuid4().hex,
                "decision": "accept" if mean.max() >= 0.8 else "review",
                "probabilities": mean.tolist(),
                "uncertainty": {"aleatoric": aleatoric, "epistemic": total - aleatoric},
            }
            if reply["decision"] == "review":
                writes.xadd("peer:reviews", {"case": json.dumps(reply), "image": file})
            replies.append(reply)
        writes.execute()
        return replies if isinstance(data, list) else replies[0]


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        Classifier,
        num=int(os.environ["PEER_WORKERS"]),
        max_batch_size=int(os.environ["PEER_BATCH"]),
        max_wait_time=1,
        route="/predict",
    )
    server.run()
