//go:build integration

package cli

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"goyolox/internal/draw"
	"goyolox/internal/testenv"
	"goyolox/models"
)

func pythonJSON(t *testing.T, into any, args ...string) {
	t.Helper()
	python := exec.Command(testenv.Python(t), args...)
	python.Stderr = os.Stderr
	out, err := python.Output()
	if err == nil {
		err = json.Unmarshal(out, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestPyTorchLoadsExports(t *testing.T) {
	var shapes map[string]map[string][]int
	content, err := os.ReadFile(testenv.Shared(t, "golden/shapes.json"))
	if err != nil || json.Unmarshal(content, &shapes) != nil {
		t.Fatal("cannot read the shapes", err)
	}
	for _, name := range []string{"nano", "m"} {
		shape, _ := models.Named(name, 80)
		c, base := untrained(t, shape), filepath.Join(t.TempDir(), name)
		saveCheckpoint(t, base, c)
		mustRunInProcess(t, "export", "-c", base, "--out", base+".pth", "--classes", "coco")
		mustRunInProcess(t, "export", "-c", base, "--out", base+".safetensors")

		var loads [3]map[string]struct {
			Shape  []int
			SHA256 string
		}
		pythonJSON(t, &loads, "testdata/load_weights.py", base+".pth", base+".safetensors")
		for _, state := range loads {
			if len(state) == 0 || len(state) != len(shapes[name]) {
				t.Errorf("%s has %d keys, want %d", name, len(state), len(shapes[name]))
			}
			for key, want := range shapes[name] {
				if got := state[key]; !slices.Equal(got.Shape, want) || got.SHA256 != fmt.Sprintf("%x", sha256.Sum256(c.Tensors[key].Bytes())) {
					t.Fatalf("%s: %s is %v, want shape %v and the checkpoint's values", name, key, got, want)
				}
			}
		}
	}
}

func TestONNXRuntimeAgreesWithPredict(t *testing.T) {
	// A PNG reads the same with any JPEG decoder.
	street := filepath.Join(t.TempDir(), "street.png")
	pixels, err := photo{path: testenv.Shared(t, "data/coco-sample/val2017/000000005001.jpg")}.load()
	if err != nil || draw.Save(street, draw.Image(pixels)) != nil {
		t.Fatal("cannot convert the photo", err)
	}
	for _, c := range []struct{ weights, size, conf, nms string }{
		{"golden/micro-dense/weights.safetensors", "128x224", "0", "1"}, // every anchor
		{"data/weights/yolox_nano_coco.safetensors", "352x416", "0.05", "0.65"},
	} {
		model := filepath.Join(t.TempDir(), "model.onnx")
		args := []string{"-c", testenv.Shared(t, c.weights), "--size", c.size}
		mustRunInProcess(t, append([]string{"export", "--out", model}, args...)...)
		var want []detection
		if pythonJSON(t, &want, "testdata/deploy.py", model, street, c.conf, c.nms); len(want) < 20 {
			t.Fatalf("only %d detections to compare", len(want))
		}
		result := predictJSON(t, append(args, street, "--conf", c.conf, "--nms", c.nms, "--max-dets", "10000")...)
		wantSameDetections(t, result.Images[0].Detections, want)
		t.Logf("%s: %d detections agree", c.weights, len(want))
	}
}
