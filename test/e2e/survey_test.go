package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"goyolox/internal/format/checkpoint"
	"goyolox/test/command"
)

// These tests give no flag that helps: each run is as short as can be, and otherwise left to choose for itself.

// patchwork is a 16-bit picture that its seed decides, seen from that many pixels to the right. Its values run from low to high.
func patchwork(seed, pan, side, low, high int) image.Image {
	const patch = 7
	img := image.NewGray16(image.Rect(0, 0, side, side))
	for i := range side * side {
		x, y := i%side, i/side
		random := rand.NewPCG(uint64(seed), uint64((x+pan)/patch*side+y/patch)).Uint64()
		img.SetGray16(x, y, color.Gray16{Y: uint16(low + int(random%uint64(high-low)))})
	}
	return img
}

func photo(seed, pan int) image.Image { return patchwork(seed, pan, 64, 0, 1<<16) }

// writePhoto writes an image into a dataset's folder, with a YOLO label file unless label is empty.
func writePhoto(t *testing.T, dir, stem string, img image.Image, label string) {
	t.Helper()
	var file bytes.Buffer
	must(t, os.MkdirAll(dir, 0o777), png.Encode(&file, img))
	mustWrite(t, filepath.Join(dir, stem+".png"), file.Bytes())
	if label != "" {
		mustWrite(t, filepath.Join(dir, stem+".txt"), []byte(label))
	}
}

const largeBox = "0 0.5 0.5 0.6 0.6"

func finetuneBriefly(t *testing.T, data, out string, more ...any) *command.Process {
	return command.Run(t, append([]any{
		"finetune", "--data", data, "--out", out, "-c", shapesWeights, "--epochs", 1, "--steps-per-epoch", 2, "--json",
	}, more...)...)
}

type leakResult struct {
	Images int
	Leaked checkpoint.Leak
	Test   struct{ Leaked checkpoint.Leak }
}

func TestScoresSayHowManyImagesLeak(t *testing.T) {
	data, out := t.TempDir(), t.TempDir()
	for frame := range 20 {
		split := map[int]string{2: "val", 6: "val", 10: "val", 14: "test"}[frame]
		if split == "" {
			split = "train"
		}
		writePhoto(t, filepath.Join(data, split), fmt.Sprint("frame", frame), photo(0, 4*frame), largeBox)
	}
	for i := range 6 {
		writePhoto(t, filepath.Join(data, "val"), fmt.Sprint("photo", i), photo(1+i, 0), largeBox)
	}
	p := finetuneBriefly(t, data, out, "-d", 2).Expect(0, "Training on 16 images", "3 of the 9 val images")
	run := command.JSON[leakResult](p)
	if l := run.Leaked; l.Images != 3 || l.Of != 9 || l.APWithout < 0 || run.Test.Leaked.Images != 1 || run.Test.Leaked.APWithout != -1 {
		t.Errorf("the run gave %+v", run)
	}
	if !bytes.Contains(mustRead(t, out, "report.html"), []byte("3 of 9 images")) {
		t.Error("the report does not count them")
	}
	best := filepath.Join(out, "best.safetensors")
	p = command.Run(t, "eval", "--data", data, "-c", best, "--json").Expect(0, "Without them: AP")
	if got := command.JSON[leakResult](p).Leaked; got != run.Leaked {
		t.Errorf("eval gave %+v, and the run %+v", got, run.Leaked)
	}
	if text := command.Run(t, "check", "--data", data).Out(); strings.Contains(text, "No problems") || !strings.Contains(text, "3 of the 9") {
		t.Error(text)
	}
}

func TestScoresSayWhenTheyAreOfTheFootageThatWasTrainedOn(t *testing.T) {
	data, out := t.TempDir(), t.TempDir()
	for frame := range 40 {
		writePhoto(t, data, fmt.Sprint("frame", frame), photo(0, 4*frame), largeBox)
	}
	const sentence = "from the same footage as the training frames"
	run := command.JSON[map[string]any](finetuneBriefly(t, data, out).Expect(0, sentence))
	held := bytes.Count(mustRead(t, out, "held_out.txt"), []byte("\n"))
	if run["same_footage"] != float64(held) || !bytes.Contains(mustRead(t, out, "report.html"), []byte("Same footage as training")) {
		t.Errorf("%d frames are held out, and the run counts %v, or its report none", held, run["same_footage"])
	}
	command.Run(t, "eval", "--run", out).Expect(0, sentence)
}

func TestARunKeepsItsHoldOutForResumingAndForEval(t *testing.T) {
	data, whole, stopped := t.TempDir(), t.TempDir(), t.TempDir()
	for frame := range 40 {
		writePhoto(t, data, fmt.Sprint("frame", frame), photo(0, 4*frame), largeBox)
	}
	for i := range 30 {
		writePhoto(t, data, fmt.Sprint("unlabelled", i), photo(1+i, 0), "")
	}
	finetuneBriefly(t, data, whole).Expect(0, "--unlabelled auto chose skip", "stretches are held out")
	finetuneBriefly(t, data, stopped, "--max-steps", 1)
	must(t, os.Remove(filepath.Join(stopped, "held_out.txt")))
	finetuneBriefly(t, data, stopped, "--resume")
	if !sameTensors(readLast(t, whole), readLast(t, stopped)) {
		t.Error("the resumed run differs")
	}

	held := bytes.Count(mustRead(t, whole, "held_out.txt"), []byte("\n"))
	moved := filepath.Join(t.TempDir(), "weights.safetensors")
	mustWrite(t, moved, mustRead(t, whole, "best.safetensors"))
	if got := command.JSON[leakResult](command.Run(t, "eval", "--data", data, "-c", moved, "--json")); got.Images != held || held == 0 {
		t.Errorf("eval scored %d images, and the run held out %d", got.Images, held)
	}

	all := t.TempDir()
	finetuneBriefly(t, data, all, "--val", "none")
	if got := command.JSON[leakResult](command.Run(t, "eval", "--data", data, "-c", lastOf(all), "--json")); got.Leaked.Images != 40 {
		t.Errorf("with no hold-out, eval gave %+v", got)
	}
}

func TestARunChoosesItsFlipAndRange(t *testing.T) {
	data := t.TempDir()
	for i := range 4 {
		writePhoto(t, data, fmt.Sprint("thermal", i), patchwork(i, 0, 64, 7000, 7101), fmt.Sprint(i%2, largeBox[1:]))
	}
	mustWrite(t, filepath.Join(data, "classes.txt"), []byte("turn_left\nturn_right"))
	shards := t.TempDir()
	command.New(t, "pack", "--data", data, "--out", shards, "--variants", 1, "--size", 64).Expect(0, "Chose --flip 0", "--raw-range auto chose")

	for _, c := range []struct {
		data  string
		flags []any
		flip  string
		raw   [2]int
	}{
		{data, nil, "0", [2]int{6990, 7110}},
		{shards, nil, "0", [2]int{6990, 7110}},
		{data, []any{"--flip", 0.5, "--raw-range", "off"}, "0.5", [2]int{}},
	} {
		out := t.TempDir()
		finetuneBriefly(t, c.data, out, append(c.flags, "--max-steps", 1)...)
		command.Run(t, "train", "--resume", "--out", out, "--raw-range", "auto")
		if last := readLast(t, out); last.Run.Settings["flip"] != c.flip || last.RawRange != c.raw {
			t.Errorf("%s %v: --flip %s, and the range %v", c.data, c.flags, last.Run.Settings["flip"], last.RawRange)
		}
	}
}

func TestFinetuneTilesImagesWhoseLabelsGiveNoSize(t *testing.T) {
	data := t.TempDir()
	for i := range 2 {
		writePhoto(t, data, fmt.Sprint(i), patchwork(i, 0, 320, 0, 1<<16), "")
	}
	mustWrite(t, filepath.Join(data, "labels.csv"), []byte("file,class,xmin,ymin,xmax,ymax\n0.png,dot,0,0,16,16\n1.png,dot,50,50,66,66\n"))
	finetuneBriefly(t, data, t.TempDir(), "--size", 64).Expect(0, "--tile auto chose 64", "An epoch is 50 tiles")
}
