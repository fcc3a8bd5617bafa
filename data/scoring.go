package data

import (
	"context"
	"fmt"

	"goyolox/data/internal/audit"
	"goyolox/data/internal/labels"
	"goyolox/internal/vision/sample"
)

// AsDivided returns the dataset as the run that made some weights would score it: with the images that it held out as val.
// It knows them by their content, so photos may have been added or renamed, and labels mended.
// Of a dataset that the run did not train on, it changes nothing.
func (d *Dataset) AsDivided(ctx context.Context, v *Division) (*Dataset, error) {
	if d.leaked != nil {
		return d, nil // it has been divided
	}
	divided := *d
	divided.leaked, divided.division = map[string][]int{}, v
	if err := divided.takeHeldOut(ctx, v); err != nil {
		return nil, err
	}
	for _, name := range []string{labels.Val, labels.Test} {
		if s := divided.splitOrOnly(name); s != nil && divided.leaked[name] == nil {
			divided.leaked[name] = v.LeakedIn(s.source)
		}
	}
	return &divided, nil
}

// Leaked returns the positions of a split's images that the weights of AsDivided were trained on,
// or on copies or neighbouring frames of which. They flatter its score.
func (d *Dataset) Leaked(split string) []int { return d.leaked[labels.SplitOf(split)] }

// SameFootage counts the images of a source that the run of AsDivided held out from videos that it trained on.
func (d *Dataset) SameFootage(source sample.Source) int { return d.division.SameFootageIn(source) }

func (d *Dataset) takeHeldOut(ctx context.Context, v *Division) (err error) {
	whole, given := d.splitOrOnly(labels.Train), d.splits[labels.Val]
	if given == whole || d.config.Val == NoVal {
		given = nil
	}
	if whole == nil {
		return nil
	}
	held := marks(whole.source.Len(), v.HeldOut)
	var trained []int
	isSame := v.Of == sample.Describe(whole.source)
	switch {
	case given != nil && (!isSame || v.GivenVal != given.source.Len()):
		return nil
	case isSame && given == nil && len(v.HeldOut) == 0:
		for i, isCopy := range marks(len(held), v.Copies) {
			if !isCopy {
				trained = append(trained, i)
			}
		}
	case isSame:
	case len(v.TrainedFiles) == 0 || whole.shardBytes() > holdOutBytes:
		return nil
	default:
		held, trained, err = whole.recognise(ctx, v)
		if err != nil {
			return err
		}
		if len(trained) == 0 {
			d.trainedOnIsKnown = v.TrainedAll
			return nil
		}
	}
	part := whole.part(held, true)
	if part == nil {
		d.leaked[labels.Val], d.trainedOnIsKnown = trained, true
		return nil
	}
	d.config.Log.Info(fmt.Sprintf("The weights were trained on this dataset, so the %d images that their run held out are in its val split.",
		part.source.Len()))
	d.splits = d.withSplits(whole.part(held, false), withHeldOut(given, part)).splits
	return nil
}

// recognise finds the images of a split that a run held out, and those that it trained on.
func (s *split) recognise(ctx context.Context, v *Division) (held []bool, trained []int, err error) {
	heldFiles, trainedFiles := v.HeldOutFiles.set(), v.TrainedFiles.set()
	for _, leaf := range s.leaves() {
		_, files, err := leaf.readThrough(ctx)
		if err != nil {
			return nil, nil, err
		}
		for _, file := range files {
			digest := audit.ShortDigest(file)
			if trainedFiles[digest] {
				trained = append(trained, len(held))
			}
			held = append(held, heldFiles[digest])
		}
	}
	return held, trained, nil
}

// withSplits returns the dataset with other training and validation images. train may be nil.
func (d *Dataset) withSplits(train, val *split) *Dataset {
	divided := *d
	divided.splits = map[string]*split{labels.Val: val}
	if train != nil {
		divided.splits[labels.Train] = train
	}
	if test := d.splits[labels.Test]; test != nil && len(d.splits) > 1 {
		divided.splits[labels.Test] = test
	}
	return &divided
}
