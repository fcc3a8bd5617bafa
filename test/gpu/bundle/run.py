"""Checks and times goyolox on this machine's GPU, beside upstream YOLOX, and prints one table.

Run it with the Python that has PyTorch. Each stage has a time limit, and together they stay under ten minutes.
A stage that fails does not stop the others. Every stage's output is kept in --out.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
GOYOLOX, TESTS, SHARED = HERE / "goyolox/goyolox", HERE / "goyolox/gpu.test", HERE / "shared"
LEAST_AP = 0.57


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


class Bundle:
    def __init__(self, out: Path, micro: bool) -> None:
        self.out, self.micro = out, micro
        self.model, self.size, self.batches = ("nano", 64, [2]) if micro else ("s", 640, [64, 16])
        self.speeds: dict[int, float] = {}
        self.by_op: list[dict[str, Any]] = []
        self.log, self.limit = out, 0  # of the running stage
        # Wheels keep cuDNN beside PyTorch, which goyolox finds through PYTHONPATH.
        folders = [str(HERE / "standins"), *(p for p in sys.path if p.endswith("-packages"))]
        self.env = {**os.environ, "PYTHONPATH": os.pathsep.join(folders), "GOYOLOX_CACHE": str(out / "cache")}
        if micro:
            self.env["GOYOLOX_STANDINS"] = "always"

    def run(self, *words: Any) -> str:
        """Returns a command's standard output. At the limit, all that it has started is killed."""
        with self.log.open("w") as log:
            process = subprocess.Popen(
                [str(w) for w in words], cwd=TESTS.parent, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
            )
            try:
                output = process.communicate(timeout=self.limit)[0]
            except (subprocess.TimeoutExpired, KeyboardInterrupt) as cause:
                os.killpg(process.pid, signal.SIGKILL)
                log.write(process.communicate()[0])
                if isinstance(cause, KeyboardInterrupt):
                    raise
                raise Failed(f"stopped at its limit of {self.limit} s; see {self.log}") from None
            log.write(output)
        if process.returncode != 0:
            raise Failed(f"exit status {process.returncode}; see {self.log}")
        return output

    def goyolox(self, *words: Any) -> Any:
        return json.loads(self.run(GOYOLOX, *words, "--device", "cuda", "--json"))

    def tests(self, pattern: str, *wrapper: Any) -> str:
        output = self.run(*wrapper, TESTS, "-test.v", "-test.run", pattern, f"-test.short={self.micro}")
        if "--- PASS" not in output:
            raise Failed(f"no test ran; see {self.log}")
        return f"{output.count('--- PASS')} tests passed, {output.count('--- SKIP')} skipped"

    def doctor(self) -> str:
        report = self.goyolox("doctor")
        if len(report["devices"]) < 2:
            raise Failed(" ".join(report["notes"]))
        versions = [f"{library['name']} {library['version']}" for library in report["libraries"] if "version" in library]
        return f"{len(report['checks'])} checks on {report['devices'][1]['name']}; {', '.join(versions)}"

    def sanitize(self) -> str:
        tool = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if not tool:
            raise Skipped("compute-sanitizer is not installed")
        # Libraries probe the driver with calls that fail on purpose, and we check every status ourselves.
        return self.tests("TestOpTable/(bf16|fp16)", tool, "--error-exitcode", 3, "--report-api-errors", "no")

    def fine_tune(self) -> str:
        bccd = SHARED / "data/bccd"
        shutil.rmtree(self.out / "bccd", ignore_errors=True)
        result = self.goyolox(
            "train", "--data", bccd / "coco/train.json", "--val", bccd / "coco/val.json", "--images", bccd / "JPEGImages",
            "-c", SHARED / "data/weights/yolox_nano_coco.safetensors", "--out", self.out / "bccd",
            "--multiscale", 2, "-b", 8, "--epochs", 10, "--warmup-epochs", 1, "--no-aug-epochs", 2,
            *(["--size", 96, "--max-steps", 2] if self.micro else ["--size", 416]),
        )  # fmt: skip
        if self.micro:
            return f"{result['steps']} steps"
        if result["ap"] < LEAST_AP:
            raise Failed(f"AP {result['ap']:.3f} is under {LEAST_AP}")
        return f"AP {result['ap']:.3f}, {result['images_per_s']:.0f} img/s"

    def bench(self, batch: int) -> str:
        row = self.goyolox(
            "bench", "train", "-n", self.model, "--size", self.size, "-b", batch, "--steps", 1 if self.micro else 100, "--profile", "--skip-doctor"
        )["results"][0]
        self.speeds[batch] = row["compute_images_per_s"]
        self.by_op = self.by_op or row["profile"]["by_op"]
        return f"{self.speed(self.speeds[batch])}, with the loader {self.speed(row['images_per_s'])}, {row['peak_memory_mb']:.0f} MB, {row['precision']}"

    def upstream(self, batch: int, settings: str) -> str:
        where = ["--device", "cpu", "--settings", "default", "--warmup", 0, "--steps", 1] if self.micro else ["--device", "cuda", "--settings", settings]
        output = self.run(sys.executable, HERE / "upstream_step.py", HERE / "YOLOX", "--model", self.model, "--size", self.size, "--batch", batch, *where)
        best = json.loads(output)["best"]
        text = f"{self.speed(best['images_per_s'])} as {best['setting']}, {best['peak_memory_mb']:.0f} MB"
        if batch in self.speeds and not self.micro:
            text += f"; goyolox is {self.speeds[batch] / best['images_per_s']:.2f} times as fast"
        return text

    def speed(self, images_per_s: float) -> str:
        return "(no speed in a rehearsal)" if self.micro else f"{images_per_s:.0f} img/s"

    def stages(self) -> list[tuple[str, int, Callable[[], str]]]:
        """Names, limits in seconds, and bodies."""
        stages: list[tuple[str, int, Callable[[], str]]] = [
            ("doctor", 60, self.doctor),
            ("golden parity", 30, partial(self.tests, "TestGolden")),
            ("layers of real size", 50, partial(self.tests, "TestLayersOfRealSize")),
            ("compute-sanitizer", 60, self.sanitize),
            ("BCCD fine-tune", 60, self.fine_tune),
        ]
        for batch in self.batches:
            stages.append((f"goyolox -b {batch}", 35, partial(self.bench, batch)))
            stages.append((f"upstream -b {batch}", 70, partial(self.upstream, batch, "fp16,fp16+channels_last")))
        if not self.micro:
            stages.append(("upstream -b 64 compiled", 115, partial(self.upstream, 64, "fp16+channels_last+compile")))
        return stages

    def perform(self, name: str, limit: int, body: Callable[[], str]) -> list[str]:
        print(f"{name}...", file=sys.stderr)
        self.log = self.out / (name.replace(" -b ", "-b").replace(" ", "-") + ".log")
        self.limit = 10 * limit if self.micro else limit  # the simulator is slow
        began = time.monotonic()
        try:
            verdict, detail = "ok", body()
        except Skipped as reason:
            verdict, detail = "skipped", str(reason)
        except Failed as reason:
            verdict, detail = "FAILED", str(reason)
        except (OSError, ValueError, LookupError, TypeError) as error:
            verdict, detail = "FAILED", f"{error!r}; see {self.log}"
        return [name, verdict, f"{time.monotonic() - began:.0f} s", detail]

    def op_rows(self) -> list[list[str]]:
        def rates(op: dict[str, Any]) -> str:
            seconds = max(op["seconds"], 1e-9)
            return f", {seconds * 1e3:.2f} ms, {op['flops'] / seconds / 1e12:.0f} TFLOP/s, {op['bytes'] / seconds / 1e9:.0f} GB/s"

        return [[f"  {op['op']} at -b {self.batches[0]}", "", "", f"{op['calls']} calls{'' if self.micro else rates(op)}"] for op in self.by_op]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--micro", action="store_true", help="rehearse with tiny sizes, as on the simulator; upstream runs on the CPU")
    parser.add_argument("--out", type=Path, default=HERE / "results")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    bundle = Bundle(args.out.resolve(), args.micro)

    rows = [["stage", "result", "took", ""], *(bundle.perform(*stage) for stage in bundle.stages())]
    rows += bundle.op_rows()
    widths = [max(len(row[i]) for row in rows) for i in range(3)] + [0]
    table = "\n".join("  ".join(row[i].ljust(width) for i, width in enumerate(widths)).rstrip() for row in rows)
    print(table)
    (args.out / "table.txt").write_text(table + "\n")
    return int(any(row[1] == "FAILED" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
