// Package data opens detection datasets as people have them, and serves their images and labels.
package data

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"goyolox/data/internal/archive"
	"goyolox/data/internal/audit"
	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/layout"
	"goyolox/data/internal/shard"
	"goyolox/internal/sys/textfile"
	"goyolox/internal/sys/urls"
	"goyolox/internal/sys/usage"
	"goyolox/internal/vision/filetree"
	"goyolox/internal/vision/imagefile"
	"goyolox/internal/vision/sample"
)

// NoVal is the Config.Val that turns validation off.
const NoVal = "none"

// Config says where a dataset is.
type Config struct {
	Data   string       // a folder, a zip, an annotation file, a data.yaml, or a shard pattern or URL
	Val    string       // the same for validation data, or NoVal; if empty, Data's own
	Images string       // the folder in which image names resolve; if empty, it is looked for
	Log    *slog.Logger // nil discards

	// Encoding is that of label files with no byte-order mark or XML declaration, such as windows-1252. If empty, it is UTF-8.
	Encoding string
	// RawRange is the values of 16-bit images that become 0 and 255. If zero, all 65,536 are spread over the 256.
	RawRange [2]int
	// AutoRawRange chooses RawRange from the training images, if it is zero and they have 16 bits and use little of those.
	AutoRawRange bool
	// Unlabelled is UnlabelledAuto, which is the default, UnlabelledBackground or UnlabelledSkip.
	Unlabelled string
	// AsReleased reads the dataset as it was read for a run that was stored without a Division:
	// encodings are guessed, the formats are those of that time, UnlabelledAuto leaves out no image of a YOLO set,
	// and a photo that two datasets have counts twice.
	AsReleased bool
	// Edits may be nil.
	Edits *Edits
}

// Edits change a dataset after it is read, in this order, and whatever its format.
type Edits struct {
	// AddData is more datasets, each as for Config.Data. Splits join splits, and classes join by name.
	AddData []string
	// MergeClasses has entries such as "vehicle=car,truck".
	MergeClasses []string
	// KeepClasses has names, or lists such as "cat,dog". If there are any, the boxes of all other classes are dropped, and their images stay.
	KeepClasses []string
}

func (e Edits) isEmpty() bool { return len(e.AddData)+len(e.MergeClasses)+len(e.KeepClasses) == 0 }

func (c Config) edits() Edits { return *cmp.Or(c.Edits, &Edits{}) }

func (c Config) rawRange() imagefile.Range {
	return imagefile.Range{Min: c.RawRange[0], Max: c.RawRange[1]}
}

// Dataset is a dataset's splits, which all have the same classes in the same order.
type Dataset struct {
	config   Config
	format   string
	classes  []string
	splits   map[string]*split
	problems labels.Problems
	// testFaults are those of the problems that stop only a command that reads the test split.
	testFaults labels.Problems
	readings   []*layout.Dataset // of plain files, by --data, --add-data and --val
	// asRead is the plain files of each split, before any of their boxes were dropped.
	asRead map[string][]*labels.Set
	added  []*Dataset // until they are joined
	// declared is the classes that the labels list, before any were matched or edited.
	declared []string
	// rangeReason says why the raw range was chosen, if it was.
	rangeReason string
	// checked is the division that Check has found.
	checked *Division
	// leaked has, by split, the images that flatter the score of the weights that AsDivided was asked about.
	leaked map[string][]int
	// division is that of those weights.
	division *Division
	// trainedOnIsKnown means that AsDivided has told which of the images some weights were trained on.
	trainedOnIsKnown bool
}

// split is plain files, or any other source with the names of its classes.
type split struct {
	source     sample.Source
	classes    []string
	ownClasses []string        // of shards, before they were matched
	files      *labels.Source  // source, if it is plain files
	shards     *shard.Source   // source before its classes were matched, if it is shards
	pieces     []*split        // if it was joined from several datasets
	lacksVal   bool            // it is the training images of a dataset that has no val split
	surveyed   *audit.Surveyed // once it has been, unless it has pieces
}

// Open reads a dataset's labels. It opens images only for AutoRawRange and AddData.
// Labels that cannot be read give a usage error.
func Open(ctx context.Context, config Config) (*Dataset, error) {
	d, err := open(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := d.unreadable(); err != nil {
		return nil, err
	}
	audit.Log(d.config.Log, d.problems)
	if d.rangeReason != "" {
		d.config.Log.Info(d.rangeReason + ".")
	}
	return d, nil
}

func open(ctx context.Context, config Config) (*Dataset, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	if config.Data == "" {
		return nil, usage.Errorf("--data is required: give a dataset's folder or its annotation file")
	}
	if config.Images != "" && !filetree.IsDir(config.Images) {
		return nil, usage.Errorf("--images: %s is not a folder", config.Images)
	}
	if config.RawRange != [2]int{} && !config.rawRange().Valid() {
		return nil, usage.Errorf("--raw-range: %v is not a range of 16-bit values", config.RawRange)
	}
	if !slices.Contains([]string{"", UnlabelledAuto, UnlabelledBackground, UnlabelledSkip}, config.Unlabelled) {
		return nil, usage.Errorf("--unlabelled: %q is not auto, background or skip", config.Unlabelled)
	}
	d, err := readAll(ctx, config)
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
		d.absorb(other)
		for _, added := range d.added {
			if only := added.splits[labels.Val]; only != nil {
				added.splits = map[string]*split{labels.Train: only}
			}
		}
	}
	d.joinSpellings()
	d.matchClasses()
	d.asRead = map[string][]*labels.Set{}
	for _, name := range labels.Splits {
		for _, s := range d.piecesOf(name) {
			if set := s.set(); set != nil {
				d.asRead[name] = append(d.asRead[name], set)
			}
		}
	}
	if err := d.selectClasses(config.edits()); err != nil {
		if cause := d.unreadable(); cause != nil { // a class may be unknown only because its file was not read
			return nil, cause
		}
		return nil, err
	}
	d.noteSuspectLabels()
	if d.added != nil {
		d.noteCaseTwins()
	}
	if d.added != nil && !config.AsReleased {
		if err := d.mergeSamePhotos(ctx); err != nil {
			return nil, err
		}
	}
	if err := d.joinAdded(); err != nil {
		return nil, err
	}
	if config.AutoRawRange && config.RawRange == [2]int{} {
		return d, d.chooseRawRange(ctx)
	}
	return d, nil
}

// read opens the path that a flag gave, and fills in the format, the splits and the problems.
func read(ctx context.Context, config Config, flag, path string) (*Dataset, error) {
	encoding, err := textfile.Named(config.Encoding, "--encoding")
	if err != nil {
		return nil, usage.Errorf("--encoding: %w", err)
	}
	only := splitNamedBy(path)
	if archive.IsZip(path) {
		path, err = archive.Unpack(ctx, path, encoding, config.Log)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return nil, usage.Errorf("%s: %w", flag, err)
		}
	}
	if isShards(path) {
		return readShards(ctx, config, flag, path)
	}
	if config.AsReleased {
		encoding = encoding.AsReleased()
	}
	found, err := layout.Read(ctx, path, config.Images, formats.Options{Encoding: encoding, Log: config.Log, AsReleased: config.AsReleased})
	if errors.Is(err, layout.ErrNoLabels) && len(shard.InFolder(path)) > 0 {
		return readShards(ctx, config, flag, path)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if errors.Is(err, layout.ErrNoLabels) {
		return nil, usage.Errorf("%s: %w", flag, audit.ExplainNoDataset(ctx, path, err))
	} else if err != nil {
		return nil, usage.Errorf("%s: %w", flag, err)
	}
	if flag == "--val" {
		only = labels.Val
	}
	found.PreferOwnImages(ctx, path, config.Images, only)
	d := &Dataset{
		format: found.Format.Name, splits: map[string]*split{}, readings: []*layout.Dataset{found},
		problems: found.Problems, testFaults: found.TestFaults,
	}
	for _, name := range labels.Splits {
		set := found.Splits[name]
		if set == nil {
			continue
		}
		d.noteGarbledClasses(set, encoding)
		d.settleUnlabelled(set, config)
		if len(set.Images) > 0 || name == labels.Train {
			d.splits[name] = filesSplit(set, config)
		}
	}
	if len(d.splits) == 0 {
		return nil, usage.Errorf("%s: %s has no images", flag, path)
	}
	return d, nil
}

// unreadable returns the usage error for faults in the labels that every command reads, or nil.
func (d *Dataset) unreadable() error {
	ofTest := map[labels.Problem]bool{}
	for _, p := range d.testFaults {
		ofTest[p] = true
	}
	return audit.Unreadable(slices.DeleteFunc(slices.Clone(d.problems), func(p labels.Problem) bool { return ofTest[p] }))
}

func filesSplit(set *labels.Set, config Config) *split {
	source := labels.NewSource(set, config.Log)
	source.Range = config.rawRange()
	return &split{source: source, classes: labels.Names(set.Classes), files: source}
}

// matchClasses gives every split the training split's classes, followed by those that only the others have, and
// then by those of added datasets.
func (d *Dataset) matchClasses() {
	for _, name := range d.Splits() {
		d.classes = appendNew(d.classes, d.splits[name].classes)
	}
	format := formats.Named(d.format) // nil for shards
	sortsNames := format != nil && format.SortsClasses
	if sortsNames {
		slices.Sort(d.classes)
	}
	for _, s := range d.pieces() {
		d.classes = appendNew(d.classes, s.classes)
	}
	for _, s := range d.pieces() {
		if s.files == nil {
			s.source, s.ownClasses = labels.Reindexed(s.source, s.classes, d.classes), s.classes
		} else {
			s.files.Set.Reindex(d.classes)
			if sortsNames && s.files.Set.NumberedByName {
				for i := range d.classes {
					s.files.Set.Classes[i].ID = labels.NumberID(i + 1)
				}
			}
		}
		s.classes = d.classes
	}
}

// Format names the format of the labels, such as coco or yolo, or that of the shards.
func (d *Dataset) Format() string { return d.format }

// Classes returns the names of the classes, by index.
func (d *Dataset) Classes() []string { return slices.Clone(d.classes) }

// Splits returns those of train, val and test that exist.
func (d *Dataset) Splits() []string {
	return slices.DeleteFunc(slices.Clone(labels.Splits), func(name string) bool { return d.splits[name] == nil })
}
