"""python workload.py DEVICE prints a digest of each result, as JSON. Each operation reaches another NVIDIA library."""

import hashlib
import json
import sys
import tempfile

import torch
import torch.distributed

device = sys.argv[1]
torch.manual_seed(1)
torch.backends.cudnn.deterministic = True
TYPES = [torch.float32, torch.float64, *([torch.float16, torch.bfloat16] if device == "cuda" else [])]


def random(*shape, kind=torch.float32):
    return torch.randn(*shape).to(device, kind)


def whole_numbers(*shape):
    """Their sums are exact, so the order in which a sparse product adds them up does not matter."""
    return (torch.randint(-4, 5, shape) * (torch.rand(shape) < 0.1)).to(device, torch.float32)


def results():
    for kind in TYPES:
        for size in (64, 1000):
            a, b = random(size, 512, kind=kind), random(512, size, kind=kind)
            yield f"matmul {kind} {size}", a @ b
            yield f"linear {kind} {size}", torch.nn.functional.linear(a, a, random(size, kind=kind))
        images, filters = random(4, 32, 40, 40, kind=kind), random(64, 32, 3, 3, kind=kind)
        yield f"convolution {kind}", torch.nn.functional.conv2d(images, filters, padding=1)
    for size in (64, 1000, 1009, 65536):
        yield f"FFT {size}", torch.view_as_real(torch.fft.fft(random(8, size)))
    sparse = whole_numbers(500, 400).to_sparse_csr()
    yield "sparse times dense", sparse @ whole_numbers(400, 64)
    yield "sparse times vector", sparse @ whole_numbers(400)
    with tempfile.TemporaryDirectory() as directory:
        backend = "nccl" if device == "cuda" else "gloo"
        torch.distributed.init_process_group(backend, init_method=f"file://{directory}/store", rank=0, world_size=1)
        # A sum over one rank is a plain copy, and an average needs a kernel.
        for name in ("SUM", "AVG") if device == "cuda" else ("SUM",):
            values = random(100_000)
            torch.distributed.all_reduce(values, getattr(torch.distributed.ReduceOp, name))
            yield f"all-reduce {name}", values
        torch.distributed.destroy_process_group()


def digest(tensor):
    return hashlib.sha256(bytes(tensor.cpu().contiguous().flatten().view(torch.uint8).tolist())).hexdigest()


print(json.dumps({name: digest(tensor) for name, tensor in results()}))
