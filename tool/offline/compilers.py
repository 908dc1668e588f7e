"""The vendors' offline compilers, and what each says that a kernel takes of a GPU."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

LIBCLC = Path(os.environ.get("HUSK_LIBCLC", "/usr/lib/clc"))
ROCM = Path(os.environ.get("HUSK_ROCM_LIBS", f"/usr/lib/{platform.machine()}-linux-gnu/amdgcn/bitcode"))
UNDER_MESA = ("gfx803", "gfx1010")
INTEL = {"skl": (8, 7, 64), "tgllp": (16, 7, 128), "dg2": (16, 8, 128)}  # units, threads each, KiB
BUILT_INS = Path(__file__).with_name("built_ins.cl")


class BuildError(Exception):
    """The compiler has refused a kernel."""


@dataclass
class Job:
    target: str
    source: Path
    options: list[str]
    group_size: int


@dataclass
class Usage:
    registers: int  # of a work-item
    spilled: int  # bytes of a work-item
    local: int  # bytes of a work-group
    wave: int  # work-items that run in step
    waves: float  # that each SIMD unit can hold
    remark: str = ""


def run(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False, env=os.environ | variables)
    if done.returncode != 0:
        raise BuildError(done.stdout + done.stderr)
    return done.stdout + done.stderr


def number(pattern: str, text: str, default: int | None = None) -> int:
    if found := re.search(pattern, text):
        return int(found[1])
    if default is None:
        raise BuildError(f"the compiler's output has no '{pattern}':\n{text[-2000:]}")
    return default


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def main_loop(assembly: str, branch: str, product: str) -> str:
    """The share of fused multiply-adds in the shortest loop of those that have the most."""
    lines = [line.split("//")[0].split(";")[0].strip() for line in assembly.splitlines()]
    lines = [line for line in lines if line and (line[0] != "." or line[-1] == ":")]
    labels: dict[str, int] = {}
    loops = [(0, 0)]
    for end, line in enumerate(lines):
        if line.endswith(":"):
            labels[line[:-1]] = end
        elif re.search(branch, line):
            for start in (labels[word] for word in line.split() if word in labels):
                body = [each for each in lines[start : end + 1] if not each.endswith(":")]
                loops.append((sum(bool(re.search(product, each)) for each in body), -len(body)))
    products, length = max(loops)
    return f"{products} FMAs in a loop of {-length}" if products else ""


def clang_name() -> str:
    """Debian's libclc is bitcode of LLVM 15, which older releases cannot read."""
    return os.environ.get("HUSK_CLANG") or ("clang-15" if shutil.which("clang-15") else "clang")


def libclc(name: str) -> list[object]:
    return ["-nogpulib", "-Xclang", "-mlink-builtin-bitcode", "-Xclang", LIBCLC / name, "-include", BUILT_INS]


def clang(job: Job, *options: object) -> str:
    """The assembly. A driver assumes OpenCL C 1.2, unless the job's options say otherwise."""
    output = job.source.with_suffix(".s")
    run(clang_name(), "-x", "cl", "-cl-std=CL1.2", *job.options, *options, "-S", job.source, "-o", output)
    return output.read_text()


def nvidia_ptx(job: Job, sm: int) -> str:
    """Clang knows no recent target and leaves the group's size out, but passes inline PTX through."""
    machine = ["-target", "nvptx64-nvidia-nvcl", f"-march=sm_{min(sm, 80)}", "-Dasm=__asm__"]
    ptx = clang(
        job,
        "-O3",
        *libclc("nvptx64--nvidiacl.bc"),
        *machine,
        "-Xclang",
        "-target-feature",
        "-Xclang",
        "+ptx70",
    )
    ptx = re.sub(r"\.version \S+", ".version 8.7", ptx, count=1)
    ptx = re.sub(r"\.target sm_\d+", f".target {nvidia_target(sm)}", ptx, count=1)
    # What device/opencl/runtime/nvidia_ptx.c does to the driver's PTX.
    directives = "".join(f"{found}\n" for found in re.findall(r"/\*(\.[^*]*)\*/", ptx)[:1])
    ptx = re.sub(r"(\.entry [^)]*\)\n)", rf"\1.reqntid {job.group_size}, 1, 1\n{directives}", ptx, count=1)
    return ptx.replace("/*@", "").replace("@*/", "")


def nvidia_target(sm: int) -> str:
    return "sm_90a" if sm == 90 else f"sm_{sm}"


def nvidia(job: Job) -> Usage:
    sm = int(job.target[3:])
    ptx = job.source.with_suffix(".ptx")
    ptx.write_text(nvidia_ptx(job, sm))
    log = run("ptxas", "-v", "-arch", nvidia_target(sm), ptx, "-o", ptx.with_suffix(".cubin"))
    registers, local = number(r"Used (\d+) registers", log), number(r"(\d+) bytes smem", log, 0)
    unit_kib, most_warps = {75: (64, 32), 80: (164, 64), 90: (228, 64), 100: (228, 64)}.get(sm, (100, 48))
    warps = ceil_div(job.group_size, 32)
    by_registers = 4 * (512 // (8 * ceil_div(registers, 8))) // warps
    by_memory = (unit_kib << 10) // max(local + (1024 if sm >= 80 else 0), 1)
    groups = min(by_registers, by_memory, most_warps // warps, 16)
    spilled, stack = number(r"(\d+) bytes spill stores", log), number(r"(\d+) bytes stack frame", log)
    remarks = ["wgmma is serialized"] * ("serialized" in log) + [f"{stack} bytes of stack"] * (
        stack > spilled
    )
    return Usage(registers, spilled, local, 32, groups * warps / 4, ", ".join(remarks))


def amd(job: Job) -> Usage:
    # Mesa's driver links libclc. AMD's own has sub-groups, which libclc lacks.
    library = libclc("amdgcn--amdhsa.bc") if job.target in UNDER_MESA else [f"--rocm-device-lib-path={ROCM}"]
    text = clang(job, "-O3", *library, "-target", "amdgcn-amd-amdhsa", f"-mcpu={job.target}")
    for called in set(re.findall(r"(\w+)@(?:gotpc)?rel32@lo", text)):
        if f"\n{called}:" not in text:
            raise BuildError(f"the library of built-in functions lacks {called}")
    registers, local = (
        number(r"\.vgpr_count: +(\d+)", text),
        number(r"\.group_segment_fixed_size: (\d+)", text),
    )
    wave = number(r"\.wavefront_size: (\d+)", text)
    # Four SIMD units share the local memory of a compute unit, or in RDNA of two.
    file, granule, most_waves, local_kib = (256, 4, 10, 64) if wave == 64 else (1024, 16, 16, 128)
    group_waves = ceil_div(job.group_size, wave)
    by_registers = 4 * min(file // (granule * ceil_div(registers, granule)), most_waves) // group_waves
    groups = min(by_registers, (local_kib << 10) // max(local, 1))
    spilled = number(r"\.private_segment_fixed_size: (\d+)", text)
    loop = main_loop(text, "^s_c?branch", "^v_fmac?_f32")
    return Usage(registers, spilled, local, wave, groups * group_waves / 4, loop)


def intel(job: Job) -> Usage:
    binary = job.source.with_suffix("")
    where = ["-out_dir", binary.parent, "-output", binary.name, "-output_no_suffix", "--format", "zebin"]
    what = ["-file", job.source, "-device", job.target, "-options", " ".join(job.options)]
    with tempfile.TemporaryDirectory() as dump:
        run("ocloc", "compile", *what, *where, IGC_ShaderDumpEnable="1", IGC_DumpToCustomDir=dump)
        assembly = max(Path(dump).glob("*.asm"), key=os.path.getmtime).read_text()
    job.source.with_suffix(".s").write_text(assembly)
    text = binary.read_bytes().decode("latin-1")
    wave, local = number(r"simd_size: +(\d+)", text), number(r"slm_size: +(\d+)", text, 0)
    spilled = sum(int(size) for size in re.findall(r"usage: +\w+_space\s+size: +(\d+)", text))
    units, threads, unit_kib = INTEL[job.target]
    # Local memory comes in powers of two. A thread has 128 registers of 32 bytes, whatever it uses.
    groups = (unit_kib << 10) >> max(local - 1, 0).bit_length()
    waves = min(threads, groups * ceil_div(job.group_size, wave) / units)
    registers = number(r"grf_count: +(\d+)", text) * 8 // wave
    loop = main_loop(assembly, r"\b(jmpi|goto|while)\b", r"\bmad +\S+ +\S+:f ")
    return Usage(registers, ceil_div(spilled, wave), local, wave, waves, loop)


def front_end(job: Job) -> Usage:
    """For a GPU whose compiler is not public, only the language is checked."""
    run(
        clang_name(),
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-target",
        "spir64",
        "-fsyntax-only",
        *job.options,
        job.source,
    )
    return Usage(0, 0, 0, 0, 0, "only parsed")


def compile_kernel(job: Job) -> Usage:
    if job.target.startswith("sm_"):
        return nvidia(job)
    if job.target.startswith("gfx"):
        return amd(job)
    return intel(job) if job.target in INTEL else front_end(job)
