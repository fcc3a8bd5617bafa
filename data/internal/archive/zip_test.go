package archive

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"goyolox/internal/sys/textfile"
)

// FuzzZip checks that whatever a zip holds, its files stay inside their folder and within the limit.
func FuzzZip(f *testing.F) {
	const limit = 1 << 16
	for _, name := range []string{"set/labels/a.txt", `set\a.txt`, "set/../../a.txt", "caf\x82.txt"} {
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		if err := w.AddFS(fstest.MapFS{"classes.txt": {Data: []byte("cat")}}); err != nil {
			f.Fatal(err)
		}
		if _, err := w.Create(name); err != nil {
			f.Fatal(err)
		}
		if err := w.Close(); err != nil {
			f.Fatal(err)
		}
		f.Add(out.Bytes())
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		reader, _ := zip.NewReader(bytes.NewReader(content), int64(len(content)))
		if reader == nil {
			return
		}
		entries, size, err := list(reader, textfile.Encoding{}, limit)
		if err != nil {
			return
		}
		root := t.TempDir()
		dir := filepath.Join(root, "cache", "set")
		for _, e := range entries {
			_ = e.extract(dir) // a damaged entry may leave a part, which counts too
		}
		var written uint64
		err = filepath.Walk(root, func(file string, info fs.FileInfo, err error) error {
			if err != nil || info.IsDir() {
				return err
			}
			if !strings.HasPrefix(file, dir+"/") || !info.Mode().IsRegular() {
				t.Errorf("%s is not a plain file in %s", file, dir)
			}
			written += uint64(info.Size())
			return nil
		})
		if err != nil || written > size || size > limit {
			t.Errorf("wrote %d bytes of the %d that were listed: %v", written, size, err)
		}
	})
}
