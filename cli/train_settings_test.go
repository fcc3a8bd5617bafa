package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestSavedPathsAreAbsoluteAndSavedWordsAreNot(t *testing.T) {
	here := t.TempDir()
	t.Chdir(here)
	var f trainFlags
	f.add(pflag.NewFlagSet("train", pflag.ContinueOnError))
	if err := errors.Join(os.Mkdir("coco", 0o777), os.Mkdir("none", 0o777), f.set.Parse(strings.Fields("--data coco -c coco --val none"))); err != nil {
		t.Fatal(err)
	}
	if got := f.settings(); got["data"] != filepath.Join(here, "coco") || got["weights"] != "coco" || got["val"] != "none" {
		t.Error(got)
	}
}
