"""Every way in, timed on small inputs and on large ones that nothing was tuned to.

    python -m loadtests.wide [GROUP ...] [--quick] [--json]

Each large input stands beside one a tenth its size. Ten times the input may cost about ten times
the time, and a store ten times as full should cost nothing more.

The models are tiny synthetic ONNX graphs, and the data is made to suit them, so that nothing needs
training. The figures are thus Triagate's own costs: a real network's time comes on top. Linux only.
"""
