package data

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"goyolox/data/internal/audit"
	"goyolox/data/internal/labels"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
)

// Split returns train, val (or valid) or test. A dataset with one split gives that for train and for val.
// Its Truth opens no images, except YOLO's headers: those labels are fractions of the image's size.
func (d *Dataset) Split(name string) (sample.Source, error) {
	s, err := d.find(name)
	if err != nil {
		return nil, err
	}
	return s.source, nil
}

func (d *Dataset) find(name string) (*split, error) {
	canonical := labels.SplitOf(name)
	if canonical == "" {
		return nil, usage.Errorf("--split: %q is not train, val or test", name)
	}
	s := d.splits[canonical]
	if canonical != labels.Test {
		s = d.splitOrOnly(canonical)
	}
	switch {
	case s == nil:
		return nil, usage.Errorf("%s has no %s split, only %s: choose one with --split, or give its own folder or file",
			d.config.Data, canonical, d.listSplits())
	case s.files != nil && s.files.Len() == 0:
		return nil, usage.Errorf("%s has no images", s.files.Set.Origin)
	}
	return s, nil
}

// splitOrOnly returns the named split, else the only one, else nil.
func (d *Dataset) splitOrOnly(name string) *split {
	if names := d.Splits(); len(names) == 1 {
		name = names[0]
	}
	return d.splits[name]
}

func (d *Dataset) listSplits() string { return strings.Join(d.Splits(), " and ") }

// ForEvaluation is Split for scoring a model that has these classes; nil means the dataset's own.
// They may be in another order, or be more. A class that has boxes and is not among them gives a usage error.
// Truth is in the pixels that Load returns, even where the labels declare another size.
func (d *Dataset) ForEvaluation(ctx context.Context, name string, classes []string) (sample.Source, error) {
	s, err := d.find(name)
	if err != nil {
		return nil, err
	}
	if s == d.splits[labels.Train] && labels.SplitOf(name) == labels.Val && cmp.Or(splitNamedBy(d.config.Data), labels.Train) == labels.Train {
		d.config.Log.Warn(fmt.Sprintf("%s has no val split, so all its images are scored. Any that the weights were trained on flatter the AP.", d.config.Data))
	}
	source := s.source
	if s.files != nil {
		if err := audit.Reachable(ctx, s.files); err != nil {
			return nil, err
		}
		source = s.files.Measured()
	}
	if classes == nil {
		return source, nil
	}
	if unknown, err := d.unknownClasses(ctx, s.source, classes); err != nil {
		return nil, err
	} else if len(unknown) > 0 {
		return nil, usage.Errorf("%s has boxes of %s, which the weights do not know; theirs are %s: use weights trained on these classes",
			d.config.Data, quoteSome(unknown), quoteSome(classes))
	}
	return labels.Reindexed(source, d.classes, classes), nil
}

// splitNamedBy reads a split from a path such as val.json or test/labels.json. It may return "".
func splitNamedBy(path string) string {
	path = filepath.Clean(path)
	return cmp.Or(labels.SplitOf(filepath.Base(path)), labels.SplitOf(filepath.Base(filepath.Dir(path))))
}

// unknownClasses returns the classes that have objects in source and are not among known.
func (d *Dataset) unknownClasses(ctx context.Context, source sample.Source, known []string) ([]string, error) {
	lacking := make([]bool, len(d.classes))
	for i, name := range d.classes {
		lacking[i] = !slices.Contains(known, name)
	}
	if !slices.Contains(lacking, true) {
		return nil, nil
	}
	truth, err := source.Truth(ctx)
	if err != nil {
		return nil, err
	}
	var unknown []string
	for _, im := range truth.Images {
		for _, o := range im.Objects {
			if lacking[o.Class] {
				unknown, lacking[o.Class] = append(unknown, d.classes[o.Class]), false
			}
		}
	}
	return unknown, nil
}

func quoteSome(names []string) string {
	const shown = 8
	text := strings.Trim(fmt.Sprintf("%q", names[:min(len(names), shown)]), "[]")
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return strings.ReplaceAll(text, `" "`, `", "`)
}

// ForTraining runs the checks that are cheap enough to precede every run, and returns what to train and validate on.
// With no validation data it holds out a tenth of the images, and returns their names. val may be nil. It logs which.
func (d *Dataset) ForTraining(ctx context.Context) (train, val sample.Source, heldOut []string, err error) {
	t, v, err := d.trainingSplits(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	if d.splits[labels.Train] == nil {
		d.config.Log.Warn(fmt.Sprintf("%s has no train split, so its %s split is trained on.", d.config.Data, d.listSplits()))
	}
	d.warnQuickly(t, v)
	var plan string
	switch {
	case d.config.Val == NoVal:
		plan = "Nothing is evaluated, as --val none asks."
	case v != nil:
		plan = fmt.Sprintf("Validating on %d.", v.source.Len())
	case t.shards != nil && t.shards.Bytes() > holdOutBytes:
		plan = "There is no validation data, and the shards are too large to read through for a tenth to hold out, so nothing is evaluated: give some with --val."
	case t.source.Len() < labels.MinHoldOut:
		plan = fmt.Sprintf("There is no validation data, and under %d images none is held out, so nothing is evaluated.", labels.MinHoldOut)
	default:
		var kept, held *split
		if kept, held, heldOut, err = d.holdOut(ctx, t); err != nil {
			return nil, nil, nil, err
		} else if len(heldOut) == 0 {
			plan = "There is no validation data, and no image can be held out without losing a class or parting copies of a photo, so nothing is evaluated."
			break
		}
		t, v = kept, held
		plan = fmt.Sprintf("There is no validation data, so %d more are held out for it; --val none trains on all.", len(heldOut))
	}
	d.config.Log.Info(fmt.Sprintf("Training on %d images of %s (%s). %s", t.source.Len(), english.Plural(len(d.classes), "class", ""), d.format, plan))
	switch {
	case v == nil:
	case v.files != nil:
		val = v.files.Measured()
	default:
		val = v.source
	}
	return t.source, val, heldOut, nil
}

func (d *Dataset) holdOut(ctx context.Context, whole *split) (train, val *split, names []string, err error) {
	if whole.shards != nil {
		return d.holdOutShards(ctx, whole.shards)
	}
	kept, held := whole.files.Set.HoldOut()
	for _, im := range held.Images {
		names = append(names, im.Name)
	}
	return filesSplit(kept, d.config.Log), filesSplit(held, d.config.Log), names, nil
}

// trainingSplits returns a usage error if they cannot be used. val may be nil.
func (d *Dataset) trainingSplits(ctx context.Context) (train, val *split, err error) {
	train, val = d.splitOrOnly(labels.Train), d.splits[labels.Val]
	if train == nil {
		return nil, nil, usage.Errorf("--data: %s has no train split, only %s: give the folder or file to train on", d.config.Data, d.listSplits())
	}
	if val == train || d.config.Val == NoVal {
		val = nil
	}
	if set := train.set(); set != nil {
		err = cmp.Or(audit.HasBoxes(set), audit.Reachable(ctx, train.files))
	} else if train.shards.MaxBoxes() == 0 {
		err = usage.Errorf("%s has %d images and no box to train on", train.shards.Origin(), train.shards.Len())
	}
	if err == nil && val.set() != nil {
		err = audit.Reachable(ctx, val.files)
	}
	return train, val, err
}

// set returns nil unless there is a split and it is plain files.
func (s *split) set() *labels.Set {
	if s == nil || s.files == nil {
		return nil
	}
	return s.files.Set
}

func (d *Dataset) warnQuickly(train, val *split) {
	if set := val.set(); set != nil && audit.HasBoxes(set) != nil {
		d.config.Log.Warn(set.Origin + " has no boxes, so the AP will be undefined.")
	}
	if set := train.set(); set != nil {
		audit.Log(d.config.Log, audit.Quick(set, val.set()))
	}
}
