"""Times an ONNX file of fixed shapes in ONNX Runtime or OpenVINO, on the CPU, and prints one JSON object."""

import argparse
import json
from typing import Any

import numpy as np
from timing import Step, add_timing_arguments, measure, resident_bytes, thread_count


def made_up(shape: list[int], is_float: bool) -> Any:
    """Ones are valid token numbers, and as a mask they hide nothing."""
    return np.random.default_rng(0).random(shape, np.float32) if is_float else np.ones(shape, np.int64)


def onnxruntime_step(path: str) -> tuple[Step, str]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {x.name: made_up(x.shape, x.type == "tensor(float)") for x in session.get_inputs()}
    return lambda: session.run(None, inputs), f"ONNX Runtime {onnxruntime.__version__}"


def openvino_step(path: str) -> tuple[Step, str]:
    import openvino

    # Unless told otherwise, it computes in 16 bits where the processor can.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(path, "CPU", settings | {"INFERENCE_NUM_THREADS": thread_count()})
    request = model.create_infer_request()
    inputs = [made_up(list(x.shape), x.element_type.is_real()) for x in model.inputs]
    version = openvino.__version__.split("-")[0]
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True), f"OpenVINO {version}"


def main() -> None:
    runtimes = {"onnxruntime": onnxruntime_step, "openvino": openvino_step}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=list(runtimes))
    parser.add_argument("model")
    add_timing_arguments(parser)
    args = parser.parse_args()
    step, name = runtimes[args.runtime](args.model)
    times = measure(args, step, lambda: None, True)
    about = {"peak_bytes": resident_bytes(), "device": f"{thread_count()} CPU threads", "name": name}
    print(json.dumps({**times, **about}))


if __name__ == "__main__":
    main()
