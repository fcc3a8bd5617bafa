package survey

import "slices"

// Match is an image on the other side of a split that shows the same.
type Match struct {
	Other int  // its position
	Copy  bool // it is the same picture, and not just a neighbouring frame or the same scene
}

// Matches finds what leaks between images that are trained on and images that are scored. It numbers them in that order, and gives
// a match for each image of either side that has one: a copy, where there is one. unused is frames that lie between the two in a video.
func Matches(trainedImages, scored, unused []Image) map[int]Match {
	all := slices.Concat(trainedImages, scored, unused)
	trained := len(trainedImages)
	images := all[:trained+len(scored)]
	matches := map[int]Match{}
	crosses := func(a, b int) bool { return (a < trained) != (b < trained) && max(a, b) < len(images) }
	note := func(a, b int, isCopy bool) {
		if old, found := matches[a]; !found || isCopy && !old.Copy {
			matches[a] = Match{b, isCopy}
		}
	}

	sameFiles := connect(len(images), sameFileLinks(images))
	firstTrained, firstScored := map[int]int{}, map[int]int{} // by set of the same files
	for i := len(images) - 1; i >= 0; i-- {
		switch {
		case sameFiles.sizeOf(i) == 1:
		case i < trained:
			firstTrained[sameFiles.find(i)] = i
		default:
			firstScored[sameFiles.find(i)] = i
		}
	}
	for i := range images {
		others := firstTrained
		if i < trained {
			others = firstScored
		}
		if other, found := others[sameFiles.find(i)]; found {
			note(i, other, true)
		}
	}

	frames, _ := frameLinks(all)
	for _, l := range frames {
		if crosses(l.a, l.b) {
			note(l.a, l.b, false)
			note(l.b, l.a, false)
		}
	}

	videos := connect(len(all), frames)
	closest := make([]nearest, len(images))
	eachCandidate(images, func(a, b int, distance int32) {
		if crosses(a, b) {
			closest[a].offer(b, distance)
			closest[b].offer(a, distance)
		}
	})
	for _, l := range verified(images, closest) {
		// A video in which nothing moves has frames like copies. They are its neighbours all the same.
		isCopy := videos.find(l.a) != videos.find(l.b) && isNearCopy(&images[l.a], &images[l.b])
		note(l.a, l.b, isCopy)
		note(l.b, l.a, isCopy)
	}
	return matches
}
