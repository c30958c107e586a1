"""The trivial model: logistic regression on a blood cell's 7 x 7 thumbnail."""

import numpy as np
import onnx
from sklearn.linear_model import LogisticRegression

_GRAPH = """
<ir_version: 10, opset_import: ["" : 18]>
linear (float[batch, 3, 28, 28] input) => (float[batch, 8] output) {
    pooled = AveragePool <kernel_shape = [4, 4], strides = [4, 4]> (input)
    features = Flatten (pooled)
    output = Gemm <transB = 1> (features, weights, biases)
}
"""


def overhead(data, folder):
    pixels = data["train_images"].transpose(0, 3, 1, 2) / 127.5 - 1
    features = pixels.reshape(-1, 3, 7, 4, 7, 4).mean(axis=(3, 5)).reshape(len(pixels), -1)
    fitted = LogisticRegression(max_iter=1000).fit(features, data["train_labels"].ravel())
    model = onnx.parser.parse_model(_GRAPH)
    for name, values in (("weights", fitted.coef_), ("biases", fitted.intercept_)):
        tensor = onnx.numpy_helper.from_array(values.astype(np.float32), name)
        model.graph.initializer.append(tensor)
    onnx.save(model, folder / "linear.onnx")
