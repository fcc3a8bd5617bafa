package data

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// zipped returns a zip of the files. change, if not nil, may forge each header, and the file is then stored as it is.
func zipped(t *testing.T, files tree, change func(*zip.FileHeader)) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, content := range files {
		header, create := &zip.FileHeader{Name: name, Method: zip.Deflate}, w.CreateHeader
		if change != nil {
			size := uint64(len(content))
			header, create = &zip.FileHeader{Name: name, CompressedSize64: size, UncompressedSize64: size}, w.CreateRaw
			change(header)
		}
		f, err := create(header)
		if err == nil {
			_, err = f.Write([]byte(content))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestAZipReadsAsItsFolder(t *testing.T) {
	t.Setenv("GOYOLOX_CACHE", t.TempDir())
	files := tree{"pets/classes.txt": "cat", `pets\labels\café.txt`: catLine, "pets/images/caf\x82.jpg": picture(100, 50, "a"), "__MACOSX/._a.txt": "x"}
	folder := tree{"classes.txt": "cat", "labels/café.txt": catLine, "images/café.jpg": ""}.write(t)
	want, _ := truthOf(t, mustOpen(t, Config{Data: folder}), "train")
	file := filepath.Join(tree{"pets.ZIP": zipped(t, files, nil)}.write(t), "pets.ZIP")
	first, _ := truthOf(t, mustOpen(t, Config{Data: file}), "train")
	again, _ := truthOf(t, mustOpen(t, Config{Data: file}), "train")
	if first.Fingerprint() != want.Fingerprint() || again.Name(0) != first.Name(0) {
		t.Errorf("got %s and then %s, want the labels of %s", first.Name(0), again.Name(0), want.Name(0))
	}

	files["pets/classes.txt"] = "dog"
	if err := os.WriteFile(file, []byte(zipped(t, files, nil)), 0o644); err != nil {
		t.Fatal(err)
	}
	if classes := mustOpen(t, Config{Data: file}).Classes(); classes[0] != "dog" {
		t.Errorf("a new zip under the same name gives %q", classes)
	}
}

func TestAZipOfRandomBoxesReadsAsItsFolder(t *testing.T) {
	t.Setenv("GOYOLOX_CACHE", t.TempDir())
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 2))
		frames := make([][]drawn, 1+random.IntN(4))
		for i := range frames {
			frames[i] = []drawn{{random.IntN(2), random.IntN(50), random.IntN(25), 2 + random.IntN(48), 2 + random.IntN(23)}}
		}
		files := tree{}
		names := slices.Sorted(maps.Keys(exporters))
		name := names[random.IntN(len(names))]
		imageDir := exporters[name](files, frames)
		for i := range frames {
			image := fmt.Sprint(imageDir, i+1, ".jpg")
			files[image] = picture(100, 50, image)
		}
		file := filepath.Join(tree{"set.zip": zipped(t, files, nil)}.write(t), "set.zip")
		got, _ := truthOf(t, mustOpen(t, Config{Data: file}), "train")
		want, _ := truthOf(t, mustOpen(t, Config{Data: files.write(t)}), "train")
		if got.Len() != len(frames) || got.Fingerprint() != want.Fingerprint() {
			t.Errorf("seed %d: the zip of %s does not give the labels of its folder", seed, name)
		}
	}
}

func TestABadZipIsRefusedAndLeavesNothing(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("GOYOLOX_CACHE", cache)
	files := tree{"a.txt": strings.Repeat(catLine, 9)}
	whole := zipped(t, files, nil)
	for _, c := range []struct{ content, words string }{
		{whole[:len(whole)-30], "cut short"},
		{zipped(t, tree{"../a.txt": "x"}, nil), "leads outside"},
		{zipped(t, tree{"/a.txt": "x"}, nil), "leads outside"},
		{zipped(t, tree{`..\a.txt`: "x"}, nil), "leads outside"},
		{zipped(t, files, func(h *zip.FileHeader) { h.SetMode(fs.ModeSymlink) }), "is a link"},
		{zipped(t, files, func(h *zip.FileHeader) { h.Flags = 1 }), "password"},
		{zipped(t, files, func(h *zip.FileHeader) { h.UncompressedSize64 = 1<<30 + 1 }), "over the limit of 1.0 GiB"},
		{zipped(t, files, func(h *zip.FileHeader) { h.UncompressedSize64 = 5 }), "is damaged"},
		{zipped(t, files, func(h *zip.FileHeader) { h.CRC32 = 1 }), "is damaged"},
	} {
		_, err := Open(t.Context(), Config{Data: filepath.Join(tree{"set.zip": c.content}.write(t), "set.zip")})
		wantUsage(t, err, "set.zip", c.words)
	}
	if left, _ := filepath.Glob(filepath.Join(cache, "zip", "*", "*")); len(left) > 0 {
		t.Errorf("%s is left", left)
	}
}
