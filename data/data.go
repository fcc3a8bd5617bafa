// Package data opens detection datasets as people have them, and serves their images and labels.
package data

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"goyolox/data/internal/audit"
	"goyolox/data/internal/files"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/layout"
	"goyolox/data/internal/locate"
	"goyolox/data/internal/shard"
	"goyolox/internal/sample"
	"goyolox/internal/urls"
	"goyolox/internal/usage"
)

// NoVal is the Config.Val that turns validation off.
const NoVal = "none"

// Config says where a dataset is.
type Config struct {
	Data   string       // a folder, an annotation file, a data.yaml, or a shard pattern or URL
	Val    string       // the same for validation data, or NoVal; if empty, Data's own
	Images string       // the folder in which image names resolve; if empty, it is looked for
	Log    *slog.Logger // nil discards
}

// Dataset is a dataset's splits, which all have the same classes in the same order.
type Dataset struct {
	config   Config
	format   string
	classes  []string
	splits   map[string]*split
	problems labels.Problems
}

// split is plain files, or any other source with the names of its classes.
type split struct {
	source  sample.Source
	classes []string
	files   *files.Source // source, if it is plain files
	shards  *shard.Source // source before its classes were matched, if it is shards
}

// Open reads a dataset's labels. It opens no images. Labels that cannot be read give a usage error.
func Open(ctx context.Context, config Config) (*Dataset, error) {
	d, err := open(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := audit.Unreadable(d.problems); err != nil {
		return nil, err
	}
	audit.Log(d.config.Log, d.problems)
	return d, nil
}

func open(ctx context.Context, config Config) (*Dataset, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	if config.Data == "" {
		return nil, usage.Errorf("--data is required: give a dataset's folder or its annotation file")
	}
	if config.Images != "" && !locate.IsDir(config.Images) {
		return nil, usage.Errorf("--images: %s is not a folder", config.Images)
	}
	d, err := read(ctx, config, "--data", config.Data)
	if err != nil {
		return nil, err
	}
	d.config = config
	d.config.Data = urls.Redact(config.Data) // from here on it is only shown
	if config.Val != "" && config.Val != NoVal {
		other, err := read(ctx, config, "--val", config.Val)
		if err != nil {
			return nil, err
		}
		val := other.splitOrOnly(labels.Val)
		if val == nil {
			return nil, usage.Errorf("--val: %s has the splits %s and no val: give the folder or file of one", config.Val, other.listSplits())
		}
		if train := d.splitOrOnly(labels.Train); train != nil && len(d.splits) == 1 {
			d.splits = map[string]*split{labels.Train: train}
		}
		d.splits[labels.Val] = val
		d.problems = append(d.problems, other.problems...)
	}
	d.matchClasses()
	return d, nil
}

// read opens the path that a flag gave, and fills in the format, the splits and the problems.
func read(ctx context.Context, config Config, flag, path string) (*Dataset, error) {
	if isShards(path) {
		return readShards(ctx, config, flag, path)
	}
	found, err := layout.Read(ctx, path, config.Images)
	if errors.Is(err, layout.ErrNoLabels) && len(shard.InFolder(path)) > 0 {
		return readShards(ctx, config, flag, path)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, usage.Errorf("%s: %w", flag, err)
	}
	only := splitNamedBy(path)
	if flag == "--val" {
		only = labels.Val
	}
	found.PreferOwnImages(ctx, path, config.Images, only)
	d := &Dataset{format: found.Format, splits: map[string]*split{}, problems: found.Problems}
	for name, set := range found.Splits {
		if len(set.Images) > 0 || name == labels.Train {
			d.splits[name] = filesSplit(set, config.Log)
		}
	}
	if len(d.splits) == 0 {
		return nil, usage.Errorf("%s: %s has no images", flag, path)
	}
	return d, nil
}

func filesSplit(set *labels.Set, log *slog.Logger) *split {
	source := files.New(set, log)
	return &split{source: source, classes: labels.Names(set.Classes), files: source}
}

// matchClasses gives every split the training split's classes, followed by those that only the others have.
func (d *Dataset) matchClasses() {
	seen := map[string]bool{}
	for _, name := range d.Splits() {
		for _, class := range d.splits[name].classes {
			if !seen[class] {
				d.classes, seen[class] = append(d.classes, class), true
			}
		}
	}
	if d.format == layout.VOC {
		slices.Sort(d.classes)
	}
	for _, s := range d.splits {
		if s.files == nil {
			s.source = labels.Reindexed(s.source, s.classes, d.classes)
		} else {
			s.files.Set.Reindex(d.classes)
			if d.format == layout.VOC && s.files.Set.NumberedByName {
				for i := range d.classes {
					s.files.Set.Classes[i].ID = labels.NumberID(i + 1)
				}
			}
		}
		s.classes = d.classes
	}
}

// Format is coco, yolo, voc, cvat, or the format of shards.
func (d *Dataset) Format() string { return d.format }

// Classes returns the names of the classes, by index.
func (d *Dataset) Classes() []string { return slices.Clone(d.classes) }

// Splits returns those of train, val and test that exist.
func (d *Dataset) Splits() []string {
	return slices.DeleteFunc(slices.Clone(labels.Splits), func(name string) bool { return d.splits[name] == nil })
}
