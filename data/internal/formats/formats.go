// Package formats knows and reads label files. Table has a row for each format, and a file here reads each.
//
// A reader returns an error when it cannot go on. A fault in one label or one small file among many
// becomes a labels.BadLabel problem, so that `check` can list them all at once.
package formats

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"strings"

	"goyolox/data/internal/labels"
	"goyolox/internal/sys/parallel"
	"goyolox/internal/sys/textfile"
	"goyolox/internal/vision/filetree"
)

// Options apply to every file of a dataset.
type Options struct {
	Encoding textfile.Encoding
	Log      *slog.Logger // for progress; may be nil
	// AsReleased reads labels as they were read for a run stored before checkpoint version 3. Encoding must do so too.
	AsReleased bool
}

// Reader reads the files of one dataset, and gathers their problems.
type Reader struct {
	Options
	Disk     *filetree.Disk
	Problems labels.Problems
	Record   Record

	isScratch         bool
	openImagesClasses map[string]string // code ▸ name, for the splits read so far
}

// Scratch returns a reader for a look at a file. Its problems and record count for nothing, and it takes any bytes for text.
func (r *Reader) Scratch() *Reader { return &Reader{Options: r.Options, Disk: r.Disk, isScratch: true} }

// readEach is parallel.For for reading n small files, whose problems it keeps in order.
func (r *Reader) readEach(ctx context.Context, n int, read func(i int, problems *labels.Problems)) error {
	found := make([]labels.Problems, n)
	progress := parallel.NewProgress(r.Log, "Reading labels", n)
	err := parallel.For(ctx, n, func(i int) error {
		read(i, &found[i])
		progress.Step()
		return nil
	})
	for _, problems := range found {
		for _, p := range problems {
			if p.Kind == unreadKey {
				r.Record.Keys = append(r.Record.Keys, UnreadKey{p.File, p.Message, 1})
			} else {
				r.Problems = append(r.Problems, p)
			}
		}
	}
	return err
}

// maxCoordinate keeps sums and areas finite.
const maxCoordinate = 1e18

func coordinate(text string) (float64, error) {
	value, err := textfile.Number(text)
	if math.Abs(value) > maxCoordinate {
		return 0, fmt.Errorf("%.40s is too large to be in an image", text)
	}
	return value, err
}

func coordinates(texts ...string) ([]float64, error) {
	values := make([]float64, len(texts))
	for i, text := range texts {
		var err error
		if values[i], err = coordinate(text); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// declare records an image's size. One that is absent or unreadable is no loss, since the file has its own.
func declare(im *labels.Image, width, height string) {
	if size, err := coordinates(width, height); err == nil {
		im.Width, im.Height, im.Sized = int(math.Round(size[0])), int(math.Round(size[1])), true
	}
}

// flag reads a yes-or-no field, of which an empty one is no.
func flag(text string) (value, ok bool) {
	switch strings.ToLower(textfile.Trim(text)) {
	case "", "0", "0.0", "false", "no", "unspecified":
		return false, true
	case "1", "1.0", "true", "yes":
		return true, true
	}
	return false, false
}

// Subset is the images that a file puts in one split or folder. Its Name is "" if the file says nothing of that.
type Subset struct {
	Name string
	*labels.Set
}

var splitName = regexp.MustCompile(`(?i)^(train(ing)?|val(id(ation)?)?|test(ing)?)[-_ ]?(\d*|set|data|split|images|labels)$`)

// IsSplitName matches train, Valid, val2017, test_set and the like, and not every name with "test" in it.
func IsSplitName(name string) bool { return splitName.MatchString(name) }

func isYes(text string) bool {
	value, _ := flag(text)
	return value
}
