package data

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"goyolox/data/internal/audit"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/survey"
	"goyolox/internal/vision/sample"
)

// These are the most of shards that is read through before step 1: to choose validation images, and only to compare the splits.
const (
	holdOutBytes = 16 << 30
	compareBytes = 1 << 30
)

// Divide surveys the dataset, and decides what a new run trains and validates on.
// earlier is the division of the run whose weights it starts from, or nil. Images that that run knew keep their side.
func (d *Dataset) Divide(ctx context.Context, earlier *Division) (*Division, error) {
	if d.checked != nil && earlier == nil {
		return d.checked, nil
	}
	if err := d.misread(ctx); err != nil {
		return nil, err
	}
	found, err := d.divide(ctx, earlier)
	if err != nil {
		return nil, err
	}
	for _, note := range found.notes {
		d.config.Log.Info(note)
	}
	audit.Log(d.config.Log, found.identical)
	for _, warning := range found.warnings {
		d.config.Log.Warn(warning)
	}
	return &found.Division, nil
}

// dividing is a Division in the making, with what there is to say about it.
type dividing struct {
	Division
	notes, warnings []string
	identical       labels.Problems // within the training split
	overlaps        labels.Problems // between the splits as they are given
	unscored        []string        // classes

	images []survey.Image // of the training split
	names  []*labels.Image
	roles  []survey.Role
	isCopy []bool
}

func (v *dividing) notef(format string, args ...any) {
	v.notes = append(v.notes, fmt.Sprintf(format, args...))
}

func (v *dividing) warnf(format string, args ...any) {
	v.warnings = append(v.warnings, fmt.Sprintf(format, args...))
}

func (d *Dataset) divide(ctx context.Context, earlier *Division) (*dividing, error) {
	whole, given, err := d.trainingSplits(ctx)
	if err != nil {
		return nil, err
	}
	v := &dividing{Division: Division{Of: sample.Describe(whole.source)}}
	if given != nil {
		v.GivenVal = given.source.Len()
	}
	test := d.splits[labels.Test]
	if test == whole {
		test = nil
	}
	holdsOut := given == nil && d.config.Val != NoVal && whole.whyNoHoldOut() == ""
	compares := whole.shardBytes()+given.shardBytes()+test.shardBytes() <= compareBytes
	// With nothing to score, a survey only serves to know the images again, which is not worth reading shards or a large set for.
	const smallSet = 2000
	scoresNothing := given == nil && test == nil && (whole.source.Len() > smallSet || whole.shardBytes() > 0)
	if isVariants(whole) || !holdsOut && (!compares || scoresNothing) {
		return v, nil
	}

	v.images, v.names, err = d.surveyOf(ctx, whole, 0)
	if err != nil {
		return nil, err
	}
	v.roles, v.isCopy = slices.Repeat([]survey.Role{survey.Trained}, len(v.images)), make([]bool, len(v.images))

	scored := []*scoredSplit{{name: labels.Val}, {name: labels.Test}}
	parts := len(whole.leaves())
	for n, s := range []*split{given, test} {
		if s.shardBytes() > compareBytes {
			continue
		}
		scored[n].images, scored[n].given, err = d.surveyOf(ctx, s, parts)
		if err != nil {
			return nil, err
		}
		parts += len(s.leaves())
	}
	if holdsOut || given != nil && d.config.Val == "" {
		v.offer(whole, given, earlier)
		v.withdrawFilesOf(scored[0].images)
		v.holdOut(len(d.classes))
	}
	for _, i := range v.HeldOut {
		scored[0].images = append(scored[0].images, v.images[i])
	}
	for _, s := range scored {
		v.leaveOutCopies(s)
	}
	_, val := v.apply(whole, given)
	if v.SameFootage.Images > 0 {
		v.SameFootage.Of = sample.Describe(val.source)
	}
	v.measureLeaks(scored[0], val)
	v.measureLeaks(scored[1], test)
	v.noteUnscored(d.classes, scored[0].images)
	v.recordFiles()
	return v, nil
}

func isVariants(s *split) bool { return sample.VariantSize(s.source) != sample.Size{} }

// offer marks as Undecided the images that may be held out: all of a dataset that has no validation images of its own,
// and those that were added since the earlier run, so that the score has a say on them.
func (v *dividing) offer(whole, given *split, earlier *Division) {
	leaves := whole.leaves()
	for i, im := range v.images {
		if given == nil || leaves[im.Part].lacksVal {
			v.roles[i] = survey.Undecided
		}
	}
	if earlier == nil || !earlier.TrainedAll || v.GivenVal > earlier.GivenVal {
		return // with more validation images of its own, the dataset has been divided anew by its user
	}
	before := map[uint64]survey.Role{}
	byRole := []digests{survey.Trained: earlier.TrainedFiles, survey.Scored: earlier.HeldOutFiles, survey.Unused: earlier.EdgeFiles}
	for role, files := range byRole {
		for digest := range files.set() {
			before[digest] = survey.Role(role)
		}
	}
	counts := map[survey.Role]int{}
	for _, im := range v.images {
		counts[before[im.Digest]]++
	}
	if counts[survey.Trained] == 0 {
		return // it is another dataset
	}
	if given == nil && counts[survey.Scored] == 0 && counts[survey.Undecided] < labels.MinHoldOut {
		v.warnf("The starting weights were trained on these images, the held-out ones too, which flatters the AP.")
		return
	}
	for i, im := range v.images {
		if role := before[im.Digest]; role != survey.Undecided {
			v.roles[i] = role
		} else if im.Digest != 0 {
			v.roles[i] = survey.Undecided
		}
	}
}

// withdrawFilesOf keeps the files that are validation images already out of the hold-out, where they would be scored twice.
func (v *dividing) withdrawFilesOf(val []survey.Image) {
	inVal := make(map[uint64]bool, len(val))
	for _, im := range val {
		inVal[im.Digest] = im.Digest != 0
	}
	for i, im := range v.images {
		if v.roles[i] == survey.Undecided && inVal[im.Digest] {
			v.roles[i] = survey.Trained // until it is left out as a copy
		}
	}
}

func (v *dividing) holdOut(classes int) {
	var held survey.HoldOut
	if slices.Contains(v.roles, survey.Undecided) || slices.Contains(v.roles, survey.Scored) {
		held = survey.Divide(v.images, v.roles, classes)
		v.roles, v.SameFootage.Images = held.Roles, held.SameFootage
	}
	for i, role := range v.roles {
		switch role {
		case survey.Scored:
			v.HeldOut = append(v.HeldOut, i)
		case survey.Unused:
			v.Edges = append(v.Edges, i)
		}
	}
	if held.Groups > 0 {
		v.notef("%d images are copies of others or frames of videos, in %s. The hold-out keeps each group on one side.",
			held.Grouped, english.Plural(held.Groups, "group", ""))
	}
	if held.CutVideos > 0 {
		v.notef("%s too large for that, so stretches are held out, with %s at their edges left out of the score.",
			english.Plural(held.CutVideos, "group is", "groups are"), english.Plural(len(v.Edges), "frame", ""))
	}
	if len(v.HeldOut) > 0 && v.images[len(v.images)-1].Part == 0 { // those of joined datasets are reported anyway
		first := map[uint64]int{}
		for i, im := range v.images {
			if twin, seen := first[im.Digest]; !seen {
				first[im.Digest] = i
			} else if im.Digest != 0 {
				v.identical.Addf(labels.DuplicateImage, v.names[i].Path(), "this image is identical to %s; both are kept, on one side of the hold-out",
					v.names[twin].Path())
			}
		}
	}
}

// noteUnscored names the classes that are trained on, and of which no image is held out.
func (v *dividing) noteUnscored(classes []string, val []survey.Image) {
	has := func(images []survey.Image) []bool {
		found := make([]bool, len(classes))
		for _, im := range images {
			for _, box := range im.Boxes {
				found[box.Class] = true
			}
		}
		return found
	}
	trained, scored := has(v.images), has(val)
	for class, name := range classes {
		if trained[class] && !scored[class] && len(val) > 0 {
			v.unscored = append(v.unscored, name)
		}
	}
	if len(v.unscored) > 0 {
		v.warnf("No validation image has %s, so the AP says nothing of %s: add photos of other scenes that do.",
			quoteSome(v.unscored), english.PluralWord(len(v.unscored), "that class", "those classes"))
	}
}

// recordFiles keeps the digests by which later commands know the run's images again.
func (v *dividing) recordFiles() {
	const mostTrained = 10_000 // each adds 11 bytes to a checkpoint
	var trained []uint64
	for i, role := range v.roles {
		digest := v.images[i].Digest
		switch {
		case role == survey.Scored:
			v.HeldOutFiles = v.HeldOutFiles.with(digest)
		case role == survey.Unused || v.isCopy[i]:
			v.EdgeFiles = v.EdgeFiles.with(digest)
		default:
			trained = append(trained, digest)
		}
	}
	for n := range labels.EvenlySpaced(len(trained), mostTrained) {
		v.TrainedFiles = v.TrainedFiles.with(trained[n])
	}
	v.TrainedAll = len(trained) <= mostTrained
}

// whyNoHoldOut returns the end of a sentence, or "" if images can be held out.
func (s *split) whyNoHoldOut() string {
	switch {
	case isVariants(s):
		return "augmented variants cannot be held out"
	case s.shardBytes() > holdOutBytes:
		return "the shards are too large to read through for a tenth to hold out"
	case s.source.Len() < labels.MinHoldOut:
		return fmt.Sprintf("under %d images none is held out", labels.MinHoldOut)
	}
	return ""
}

// shardBytes takes a nil split.
func (s *split) shardBytes() (total int64) {
	for _, leaf := range s.leaves() {
		if leaf.shards != nil {
			total += leaf.shards.Bytes()
		}
	}
	return total
}
