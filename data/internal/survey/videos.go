package survey

import (
	"slices"

	"goyolox/internal/vision/sample"
)

// areSeveralVideos reports whether a dataset can spare a whole video: it has three or more, and none has most of its images.
func areSeveralVideos(groups [][]int, total int) bool {
	const several = 3
	videos, longest := 0, 0
	for _, group := range groups {
		if len(group) >= leastVideo {
			videos++
		}
		longest = max(longest, len(group))
	}
	return videos >= several && 3*longest <= 2*total
}

// divideLongVideos decides on the videos that each have over a quarter of a dataset's images, once held of those are held out.
// If that is too few, it adds a whole video of up to a third. It cuts a video only if it still has too few, or for a class's sake.
func (d *divider) divideLongVideos(videos []*unit, total, held int) {
	if len(videos) == 0 {
		return
	}
	tooFew := 20*held < total
	slices.SortStableFunc(videos, func(a, b *unit) int { return len(a.images) - len(b.images) })
	for _, u := range videos {
		if tooFew && 3*len(u.images) <= total && d.hold(u) {
			tooFew = false
		}
	}
	scored := d.scoredClasses()
	hasUnscored := func(i int) bool {
		return slices.ContainsFunc(d.images[i].Boxes, func(box sample.Box) bool { return !scored[box.Class] })
	}
	for _, u := range videos {
		if !u.held && (tooFew || slices.ContainsFunc(u.images, hasUnscored)) {
			d.cutUnit(u)
		}
	}
}

// cutUnit replaces a video by its stretches, and holds out a tenth of it.
func (d *divider) cutUnit(video *unit) {
	d.units = slices.DeleteFunc(d.units, func(other *unit) bool { return other == video })
	d.holdStretches(video.images)
}

func countSameFootage(videos *disjointSets, roles []Role) (count int) {
	isTrained := make([]bool, len(roles)) // by video
	for i, role := range roles {
		if role == Trained {
			isTrained[videos.find(i)] = true
		}
	}
	for i, role := range roles {
		if role == Scored && isTrained[videos.find(i)] && videos.sizeOf(i) >= leastVideo {
			count++
		}
	}
	return count
}
