package cli

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"goyolox/data"
	"goyolox/internal/checkpoint"
	"goyolox/internal/download"
	"goyolox/internal/sample"
	"goyolox/internal/urls"
	"goyolox/internal/usage"
)

// Every flag of train is in one of three kinds. A fixed setting decides the result, so a resume must keep it,
// and ranks must agree on it. A remembered one comes back on a resume but may change. The rest are for one process.
var (
	fixedSettings = []string{
		"model", "size", "multiscale", "batch", "accumulate", "epochs", "warmup-epochs", "no-aug-epochs",
		"lr", "weight-decay", "ema", "freeze", "seed", "augment", "mosaic", "mixup", "hsv", "flip", "dropout",
		"blur", "contrast", "gamma", "degrees", "shear", "translate", "scale", "conf", "nms", "max-dets",
	}
	pathSettings       = []string{"data", "val", "images", "weights"}
	rememberedSettings = append([]string{
		"cache", "log-every", "eval-every", "save-every", "max-bad-share", "max-skips", "precision", "deterministic", "tune",
	}, pathSettings...)
	// These are only written down.
	hostSettings = []string{"device", "workers", "threads"}
)

func (f *trainFlags) values(names ...string) map[string]string {
	values := map[string]string{}
	f.set.VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(names, flag.Name) && flag.Value.String() != "" {
			values[flag.Name] = flag.Value.String()
		}
	})
	return values
}

// settings returns what a checkpoint remembers. Its paths are absolute, so that it resumes from any folder,
// and its URLs hold no secret, since people share checkpoints and reports.
func (f *trainFlags) settings() map[string]string {
	settings := f.values(slices.Concat(fixedSettings, rememberedSettings)...)
	for name, path := range f.values(pathSettings...) {
		switch {
		case name == "weights" && path == download.Pretrained, name == "val" && path == data.NoVal: // even if a folder has that name
		case urls.Is(path):
			settings[name] = urls.Redact(path)
		case exists(path) || strings.ContainsAny(path, "{*"):
			if absolute, err := filepath.Abs(path); err == nil {
				settings[name] = absolute
			}
		}
	}
	return settings
}

// lacksSecrets reports whether the data is at a web URL that has no password or query.
func (f *trainFlags) lacksSecrets() bool {
	return slices.ContainsFunc([]string{f.data, f.val}, func(path string) bool { return urls.IsWeb(path) && urls.Redact(path) == path })
}

// describesRun reports whether the user has set anything that decides the result. Saved settings must not
// be mixed with such: they include values derived from others, as the rate is from the batch.
func (f *trainFlags) describesRun() bool {
	return slices.ContainsFunc(append([]string{"weights", "lr-per-image"}, fixedSettings...), f.set.Changed)
}

// restore gives every flag that the user has not set its saved value.
func (f *trainFlags) restore(c *checkpoint.Checkpoint) error {
	for name, value := range c.Run.Settings {
		flag := f.set.Lookup(name)
		given := flag != nil && flag.Changed && name != "weights" && (name != "batch" || f.batch != 0) ||
			name == "lr" && f.set.Changed("lr-per-image")
		if flag == nil || given {
			continue
		}
		if err := f.set.Set(name, value); err != nil {
			return usage.Errorf("%s: %w", c.Path, err)
		}
	}
	if c.Run.Settings["weights"] == "" {
		f.weights = ""
	}
	return f.validate()
}

// checkUnchanged refuses to resume with other fixed settings or other data.
func (f *trainFlags) checkUnchanged(c *checkpoint.Checkpoint, datasets map[string]string, ranks int) error {
	var changes []string
	now := f.values(fixedSettings...)
	for _, name := range fixedSettings {
		saved, ok := c.Run.Settings[name]
		if passes, _ := strconv.Atoi(saved); name == "accumulate" && passes*c.Run.Ranks == f.accumulate*ranks {
			continue // a pass does what a rank does, so one can stand in for the other
		}
		if ok && saved != now[name] {
			changes = append(changes, fmt.Sprintf("--%s was %s and is now %s", name, saved, now[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(datasets)) {
		if saved := c.Run.Datasets[name]; saved != datasets[name] {
			changes = append(changes, fmt.Sprintf("the %s dataset was %s and is now %s", name, saved, datasets[name]))
		}
	}
	if changes != nil {
		return usage.Errorf("cannot resume %s with changes: %s. Undo them, or start a new run from that checkpoint with -c and another --out",
			c.Path, strings.Join(changes, "; "))
	}
	return nil
}

// describeSource takes a nil source.
func describeSource(s sample.Source) string {
	if s == nil {
		return "none"
	}
	return fmt.Sprintf("%d images with fingerprint %.16s", s.Len(), s.Fingerprint())
}
