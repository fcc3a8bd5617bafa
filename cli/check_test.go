package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"goyolox/internal/imagefile"
	"goyolox/internal/testenv"
	"goyolox/internal/usage"
)

func TestRealExportsCheckTrainAndEvaluate(t *testing.T) {
	shared, weights := testenv.Shared(t, "data"), testenv.Shared(t, "golden/micro-dense/weights.safetensors")
	for dir, split := range map[string]string{
		"wild/roboflow-coco": "val", "wild/roboflow-yolo": "val", "wild/roboflow-yolo-polygons": "val", "wild/labelstudio-yolo": "train",
		"wild/labelimg-yolo": "train", "wild/labelimg-voc": "test", "wild/cvat/coco": "train", "wild/cvat/yolo": "train", "wild/cvat/xml": "train", "bccd": "val",
	} {
		t.Run(dir, func(t *testing.T) {
			run := func(result any, args ...string) {
				t.Helper()
				args = append(args, "--json", "--size", "64", "--data", filepath.Join(shared, dir))
				if dir == "wild/cvat/xml" {
					args = append(args, "--images", filepath.Join(shared, "wild/cvat/coco/images"))
				}
				if err := json.Unmarshal([]byte(mustRunInProcess(t, args...)), result); err != nil {
					t.Fatal(err)
				}
			}
			out := t.TempDir()
			var checked struct {
				Splits map[string]struct{ Images int }
			}
			run(&checked, "check", "--preview", filepath.Join(out, "new", "preview.png"))
			if info, err := imagefile.ProbeFile(filepath.Join(out, "new", "preview.png")); err != nil || info.Width < 4*64 || info.Height < 3*64 {
				t.Errorf("the preview is %+v, %v", info, err)
			}
			var trained struct {
				Steps         int
				SkippedImages int `json:"skipped_images"`
				SkippedSteps  int `json:"skipped_steps"`
				Checkpoint    string
			}
			if run(&trained, "train", "-c", weights, "-b", "2", "--max-steps", "2", "--out", filepath.Join(out, "run")); trained.Steps != 2 || trained.SkippedImages+trained.SkippedSteps != 0 {
				t.Errorf("%+v", trained)
			}
			var evaluated struct{ Images int }
			if run(&evaluated, "eval", "-c", trained.Checkpoint, "--split", split); evaluated.Images == 0 || evaluated.Images != checked.Splits[split].Images {
				t.Errorf("evaluated %d images of %+v", evaluated.Images, checked.Splits)
			}
		})
	}
}

func TestCheckPrintsItsReportEvenWhenItFails(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"a.gif": "GIF89a", "a.txt": "0 320 240 10 10", "classes.txt": "cat"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := runInProcess(t, "check", "--data", dir)
	if !usage.Is(err) || !strings.Contains(text, "bad_label (1)") || !strings.Contains(text, "bad_image (1)") {
		t.Errorf("%v, after:\n%s", err, text)
	}
	text, _ = runInProcess(t, "check", "--data", dir, "--json")
	var result struct {
		Error    string
		Problems []struct{ Kind, File, Message string }
	}
	if err := json.Unmarshal([]byte(text), &result); err != nil || !strings.Contains(result.Error, "a.txt: line 1") || len(result.Problems) != 2 {
		t.Errorf("%v in %s", err, text)
	}
	wantUsageErrors(t, map[string]string{
		"check --data . --preview p.pdf": "--preview", "check --data . -n huge": "huge", "check --data . --images nowhere": "--images",
	})
}
