package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"goyolox/cli/internal/checkup"
	"goyolox/cuda"
	"goyolox/internal/usage"
)

// gpuCheckFlag makes doctor run one check for its parent. Each check of a GPU has a process of its own,
// since after a kernel's fault CUDA fails every call of that process, and a library may simply crash it.
const gpuCheckFlag = "only-gpu-check"

// gpuOutcome is what such a process prints.
type gpuOutcome struct {
	checkup.Check
	Unopened, Unsupported bool
}

// checkGPU runs one process at a time, since a GPU in exclusive mode takes no more.
func (a *app) checkGPU(ctx context.Context, r *doctorReport, index int, only string) {
	for _, precision := range []string{"fp32", "bf16", "fp16"} {
		if only != "all" && only != precision {
			continue
		}
		gpu := fmt.Sprint("cuda:", index)
		for _, name := range checkup.GPUChecks {
			outcome, err := checkApart(ctx, "--"+gpuCheckFlag, name, "--device", gpu, "--precision", precision)
			if err != nil {
				outcome.Check = checkup.Check{Name: name, Detail: fmt.Sprintf("its process failed: %v", err)}
			}
			if only == "all" && precision == "bf16" && outcome.Unsupported { // fp32 has shown any other cause
				r.Notes = append(r.Notes, fmt.Sprintf("%s %s was not checked: %s.", gpu, precision, outcome.Detail))
			} else {
				a.addCheck(r, gpu+" "+precision, outcome.Check)
			}
			if outcome.Unopened {
				break
			}
		}
	}
}

func checkApart(ctx context.Context, args ...string) (outcome gpuOutcome, err error) {
	program, err := os.Executable()
	if err != nil {
		return outcome, err
	}
	child := exec.CommandContext(ctx, program, append([]string{"doctor", "--json"}, args...)...)
	child.Stderr = os.Stderr
	output, err := child.Output()
	if err != nil {
		return outcome, err
	}
	err = json.Unmarshal(output, &outcome)
	return outcome, err
}

func (a *app) runGPUCheck(name string, chosen deviceValue, precision string) error {
	// The ops may get any engine, as training does by default; a step must repeat exactly.
	d, err := cuda.Open(cuda.Config{Index: cmp.Or(chosen.gpus...), Precision: precision, Deterministic: name != checkup.OpsCheck, Log: a.log})
	if err != nil {
		return a.print(gpuOutcome{Check: checkup.Check{Name: "open", Detail: err.Error()}, Unopened: true, Unsupported: usage.Is(err)}, "")
	}
	check := checkup.Run(name, d)
	if err := d.Close(); err != nil && check.OK {
		check.OK, check.Detail = false, err.Error()
	}
	return a.print(gpuOutcome{Check: check}, "")
}
