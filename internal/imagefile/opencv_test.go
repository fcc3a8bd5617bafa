//go:build integration

package imagefile

import (
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"goyolox/internal/sample"
	"goyolox/internal/testenv"
)

func TestPixelsEqualOpenCVs(t *testing.T) {
	needTurbo(t)
	var files []string
	for _, pattern := range []string{
		"coco-sample/val2017/*.jpg", "bccd/JPEGImages/*0.jpg", "wild/images/*/*.jp*g", "wild/images/*/*.png", "wild/images/*/*.bmp",
	} {
		found, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "data"), pattern))
		files = append(files, found...)
	}
	const script = "import cv2, sys, zlib\nfor f in sys.argv[1:]: print(zlib.crc32(cv2.imread(f).tobytes()))"
	out, err := exec.Command(testenv.Python(t), append([]string{"-c", script}, files...)...).Output()
	want := strings.Fields(string(out))
	if err != nil || len(want) != len(files) || len(files) == 0 {
		t.Fatalf("OpenCV read %d of %d files: %v", len(want), len(files), err)
	}
	for i, file := range files {
		content, _ := ReadFile(file)
		got, err := Decode(content, sample.Size{})
		var bgr []byte
		for p := got.Image.Pix; len(p) > 0; p = p[sample.PixelBytes:] {
			bgr = append(bgr, p[:3]...)
		}
		if err != nil || fmt.Sprint(crc32.ChecksumIEEE(bgr)) != want[i] {
			t.Errorf("%s: other pixels, or %v", file, err)
		}
	}
}
