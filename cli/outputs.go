package cli

import (
	"bytes"
	"io"
	"os"
	"path/filepath"

	"goyolox/cli/internal/benchplan"
	"goyolox/internal/draw"
	"goyolox/internal/usage"
)

// outputKind is a kind of file that a command writes where a flag says.
type outputKind struct {
	name   string
	begins func(head []byte) bool // tells a file of this kind by its first bytes
}

// checkReplaceable lets an output replace only an earlier one of its kind. Comparing it with the
// command's inputs would not do: a dataset is many files, most of which no flag names.
func (k outputKind) checkReplaceable(flag, path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil: // if that is not because it is new, writing will say why
		return nil
	case !info.Mode().IsRegular():
		return usage.Errorf("%s: %s is not a file; give a file name", flag, path)
	case info.Size() > 0 && !k.matches(path):
		return usage.Errorf("%s would replace %s, which is not %s; give another name", flag, path, k.name)
	}
	return nil
}

func (k outputKind) matches(path string) bool {
	const headBytes = 256
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, headBytes))
	return err == nil && k.begins(head)
}

// prepare lets a command fail before its work, and not after, if it cannot write to path. An empty path is no output.
func (k outputKind) prepare(flag, path string) error {
	if path == "" {
		return nil
	}
	if err := k.checkReplaceable(flag, path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return usage.Errorf("%s: %w", flag, err)
	}
	return nil
}

var (
	pictureOutput    = outputKind{"a picture that goyolox drew", draw.IsOurs}
	modelOutput      = outputKind{"a model", isModel}
	tableOutput      = outputKind{"a table of bench results", benchplan.IsCSV}
	detectionsOutput = outputKind{"a list of detections", func(head []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(head), []byte("[")) }}
)

func isModel(head []byte) bool {
	const onnxVersionField, zipSignature, headerLengthBytes = "\x08", "PK\x03\x04", 8
	isSafetensors := len(head) > headerLengthBytes && head[headerLengthBytes-1] == 0 && head[headerLengthBytes] == '{'
	return isSafetensors || bytes.HasPrefix(head, []byte(onnxVersionField)) || bytes.HasPrefix(head, []byte(zipSignature))
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}
