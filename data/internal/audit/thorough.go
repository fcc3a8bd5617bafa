package audit

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"strings"

	"goyolox/data/internal/files"
	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/internal/imagefile"
	"goyolox/internal/sample"
)

// smallest asks the decoder for its greatest reduction, which still reads every byte.
var smallest = sample.Size{Height: 1, Width: 1}

// finding is what decoding one image showed.
type finding struct {
	name     string
	photo    string // what it is a Roboflow copy of, if anything
	bad      bool
	size     sample.Size // upright; for a bad image what is known of it, if anything
	pixels   uint64      // hash
	objects  []sample.Object
	problems labels.Problems
}

// Thorough decodes every image. It fills in the splits and sizes of a report that has its classes, and adds to its problems.
func Thorough(ctx context.Context, report *Report, splits map[string]sample.Source, input sample.Size) error {
	problems := labels.Problems(report.Problems)
	found, seed := map[string][]finding{}, maphash.MakeSeed()
	var shapes []sample.Size
	report.Splits = map[string]*SplitReport{}
	for _, name := range labels.Splits {
		source := splits[name]
		if source == nil {
			continue
		}
		var err error
		if found[name], err = examine(ctx, source, seed); err != nil {
			return err
		}
		report.Splits[name] = count(found[name], report.Classes, input, &problems)
		for _, f := range found[name] {
			if !f.bad {
				shapes = append(shapes, f.size)
			}
		}
	}
	overlap(found[labels.Train], found[labels.Val], &problems)
	report.Size, report.SuggestedSize = [2]int{input.Height, input.Width}, suggestSize(shapes, input)
	report.Problems = append([]labels.Problem{}, problems...) // never null
	return nil
}

func examine(ctx context.Context, source sample.Source, seed maphash.Seed) ([]finding, error) {
	found := make([]finding, source.Len())
	if plain, ok := source.(*files.Source); ok {
		return found, formats.Parallel(ctx, len(found), func(i int) error {
			im, f := &plain.Set.Images[i], &found[i]
			*f = finding{name: im.Path(), objects: im.Objects, size: declaredSize(im)}
			if photo, isCopy := im.Photo(); isCopy {
				f.photo = photo
			}
			_, decoded, err := plain.Decode(ctx, i, smallest)
			if err != nil {
				return f.fail(err)
			}
			f.see(decoded, seed)
			var mismatch labels.Problem
			if f.objects, mismatch = im.Upright(decoded.Info); mismatch.Kind != "" {
				f.problems = append(f.problems, mismatch)
			}
			return nil
		})
	}
	truth, err := source.Truth(ctx)
	if err != nil {
		return nil, err
	}
	return found, formats.Parallel(ctx, len(found), func(i int) error {
		found[i] = finding{name: source.Name(i), objects: truth.Images[i].Objects}
		s, err := source.Load(ctx, i, smallest)
		if err != nil {
			return found[i].fail(err)
		}
		found[i].see(imagefile.Decoded{Image: s.Image, Info: imagefile.Info{Width: s.FullWidth, Height: s.FullHeight}}, seed)
		return nil
	})
}

func (f *finding) see(decoded imagefile.Decoded, seed maphash.Seed) {
	f.size, f.pixels = sample.Size{Height: decoded.Height, Width: decoded.Width}, maphash.Bytes(seed, decoded.Image.Pix)
}

// fail records a bad image, and passes on any other error.
func (f *finding) fail(err error) error {
	if !errors.Is(err, sample.ErrBad) {
		return err
	}
	kind := labels.BadImage
	if bad := (*files.BadImage)(nil); errors.As(err, &bad) && bad.Missing {
		kind = labels.MissingImage
	}
	f.bad = true
	f.problems.Addf(kind, f.name, "%s", strings.TrimPrefix(err.Error(), f.name+": "))
	return nil
}

func count(found []finding, classes []string, input sample.Size, problems *labels.Problems) *SplitReport {
	r := &SplitReport{Images: len(found), PerClass: map[string]int{}}
	var sides []float64
	for _, f := range found {
		*problems = append(*problems, f.problems...)
		before, seen := r.Boxes, make(map[sample.Object]bool, len(f.objects))
		for _, o := range f.objects {
			if o.Crowd {
				r.Crowd++
				continue
			}
			if kind, message := whyDropped(o, f.size, classes); kind != "" {
				r.Dropped++
				problems.Addf(kind, f.name, "%s", message)
				continue
			}
			r.Boxes++
			r.PerClass[classes[o.Class]]++
			if seen[o] {
				problems.Addf(labels.DuplicateBox, f.name, "%s is there twice; both are kept", describe(o, classes))
			}
			if seen[o] = true; f.bad {
				continue
			}
			box, _ := labels.Clip(o, f.size, f.size)
			w, h := float64(box.X1-box.X0), float64(box.Y1-box.Y0)
			if max(o.W-w, o.H-h) > 2 && w*h < 0.9*o.W*o.H { // rounding and a slip of the mouse are no news
				problems.Addf(labels.ClippedBox, f.name, "%s reaches beyond the %dx%d image, and is clipped", describe(o, classes), f.size.Width, f.size.Height)
			}
			scale := min(float64(input.Height)/float64(f.size.Height), float64(input.Width)/float64(f.size.Width))
			sides = append(sides, math.Sqrt(w*h)*scale)
			if min(w, h)*scale < tinySide {
				r.TinyBoxes++
			}
		}
		if r.Boxes == before {
			r.EmptyImages++
		}
		if f.bad {
			r.BadImages++
		}
	}
	r.BoxSide = spreadOf(sides)
	return r
}

func overlap(train, val []finding, problems *labels.Problems) {
	type picture struct {
		size   sample.Size
		pixels uint64
	}
	pictures, photos := make(map[picture]string, len(train)), map[string]string{}
	for _, f := range train {
		if !f.bad {
			pictures[picture{f.size, f.pixels}], photos[f.photo] = f.name, f.name
		}
	}
	for _, f := range val {
		switch twin := pictures[picture{f.size, f.pixels}]; {
		case f.bad:
		case twin == f.name:
			problems.Addf(labels.InTrainAndVal, f.name, "this image is in both train and val, which flatters the AP")
		case twin != "":
			problems.Addf(labels.InTrainAndVal, f.name, "this validation image is in train too, as %s, which flatters the AP", twin)
		case f.photo != "" && photos[f.photo] != "":
			problems.Addf(labels.InTrainAndVal, f.name, "this validation image and %s in train are copies of one photo, by their names", photos[f.photo])
		}
	}
}
