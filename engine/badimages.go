package engine

import (
	"fmt"
	"slices"

	"goyolox/internal/exchange"
)

// badImages tracks the training images that could not be read.
type badImages struct {
	count    int // distinct over all ranks, when last counted
	reported int // the sum of the ranks' own counts, which counts a file once for each rank that met it
}

// mayExceed reports whether the ranks' counts are new, and high enough to need an exact count.
func (b *badImages) mayExceed(reported, limit int) bool {
	grew := reported > b.reported
	b.reported = reported
	return grew && reported > limit
}

func (t *trainer) badLimit() int { return int(t.MaxBadShare * float64(t.Train.Len())) }

// countBadImages counts them over all ranks, and halts the run if there are too many.
func (t *trainer) countBadImages() error {
	lists, err := exchange.All(t.Group, t.feed.loader.Stats().BadImages)
	if err != nil {
		return err
	}
	indices := slices.Concat(lists...) // not names, which differ from host to host
	slices.Sort(indices)
	if t.bad.count = len(slices.Compact(indices)); t.bad.count <= t.badLimit() {
		return nil
	}
	return haltError{fmt.Errorf("%d of the %d training images are missing or unreadable, such as %s, which is more than --max-bad-share %g allows; "+
		"`goyolox check` lists them all", t.bad.count, t.Train.Len(), t.Train.Name(indices[0]), t.MaxBadShare)}
}
