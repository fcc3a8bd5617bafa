package survey

import (
	"cmp"
	"slices"
	"strings"
)

// frame is a numbered image.
type frame struct {
	position int
	series   string // the name without its numbers
	video    string // the name up to its last number
	order    string // the name with each number after its length, so that 9 sorts before 10
	part     int    // 0, unless several parts number their images alike
}

// frameLinks joins the neighbouring frames of videos. Numbered names only say which images to compare, since cameras number
// their photos too. cuts joins the frames that follow each other in a video, and show different scenes.
func frameLinks(images []Image) (links, cuts []link) {
	frames := numberedFrames(images)
	for len(frames) > 0 {
		end := 1
		for end < len(frames) && frames[end].series == frames[0].series && frames[end].part == frames[0].part {
			end++
		}
		moreLinks, moreCuts := seriesLinks(images, frames[:end])
		links, cuts = append(links, moreLinks...), append(cuts, moreCuts...)
		frames = frames[end:]
	}
	return links, cuts
}

// numberedFrames returns the images whose names have a number, series by series and in order. Of Roboflow's copies it keeps one.
func numberedFrames(images []Image) []frame {
	var frames []frame
	first := make(map[string]int, len(images))
	repeats := map[string]bool{} // series in which two images have one name
	for i, im := range images {
		f, numbered := parseFrame(im.Sequence)
		if !numbered {
			continue
		}
		other, seen := first[im.Sequence]
		switch {
		case !seen:
			first[im.Sequence] = i
		case im.IsRoboflowCopy || im.Digest == images[other].Digest:
			continue
		default:
			repeats[f.series] = true
		}
		f.position = i
		frames = append(frames, f)
	}
	for i, f := range frames {
		if repeats[f.series] {
			frames[i].part = images[f.position].Part
		}
	}
	slices.SortFunc(frames, func(a, b frame) int {
		if a.series != b.series {
			return strings.Compare(a.series, b.series)
		}
		return cmp.Or(cmp.Compare(a.part, b.part), strings.Compare(a.order, b.order), cmp.Compare(a.position, b.position))
	})
	return frames
}

func parseFrame(name string) (f frame, numbered bool) {
	isDigit := func(i int) bool { return i < len(name) && '0' <= name[i] && name[i] <= '9' }
	var series, order []byte
	for i := 0; i < len(name); {
		if !isDigit(i) {
			series, order = append(series, name[i]), append(order, name[i])
			i++
			continue
		}
		start := i
		for isDigit(i) {
			i++
		}
		number := strings.TrimLeft(name[start:i], "0")
		series = append(series, 0)
		order = append(append(order, byte(len(number))), number...)
		f.video, numbered = name[:start], true
	}
	f.series, f.order = string(series), string(order)
	return f, numbered
}

// seriesLinks joins each frame to the next if they overlap. In a video whose camera moves fast
// it joins them anyway, since the camera has only moved further than can be measured.
func seriesLinks(images []Image, frames []frame) (links, cuts []link) {
	const reach = 4 // pairs on each side
	pairs := make([]link, len(frames)-1)
	overlaps := make([]bool, len(pairs))
	for i := range pairs {
		a, b := frames[i].position, frames[i+1].position
		pairs[i] = link{a: a, b: b, relation: nextFrame}
		pairs[i].similarity, overlaps[i] = overlap(&images[a].Signature, &images[b].Signature)
	}
	videos := map[string]*tally{}
	for i, pair := range pairs {
		if videos[frames[i].video] == nil {
			videos[frames[i].video] = new(tally)
		}
		videos[frames[i].video].add(pair.similarity, overlaps[i])
	}
	for i, pair := range pairs {
		var near tally
		for j := max(0, i-reach); j < min(i+reach+1, len(pairs)); j++ {
			near.add(pairs[j].similarity, overlaps[j] && frames[j].video == frames[i].video)
		}
		sameVideo := frames[i].video == frames[i+1].video
		video := videos[frames[i].video]
		switch {
		case overlaps[i], sameVideo && (near.movesFast() || video.movesFast()):
			links = append(links, pair)
		case sameVideo && video.isVideo():
			cuts = append(cuts, pair)
		}
	}
	return links, cuts
}

// tally counts pairs of frames that follow each other.
type tally struct{ pairs, overlapping, moved int }

func (t *tally) add(similarity float32, overlaps bool) {
	const still = 0.75 // a correlation
	t.pairs++
	if overlaps {
		t.overlapping++
	}
	if overlaps && similarity < still {
		t.moved++
	}
}

// isVideo reports whether a quarter of the pairs overlap. A third do from a moving car at a frame a second, and under a tenth of photos.
func (t *tally) isVideo() bool { return t.overlapping >= 3 && 4*t.overlapping >= t.pairs }

// movesFast reports whether the frames are a video that often loses its overlap.
// Among frames that keep it, or of still cameras, a pair that does not overlap is where one video ends and the next begins.
func (t *tally) movesFast() bool {
	return t.isVideo() && 8*t.overlapping < 7*t.pairs && 8*t.moved >= t.overlapping
}

// overlap reports whether two images that follow each other by name show largely the same.
func overlap(a, b *Signature) (similarity float32, overlaps bool) {
	const textured, plain = 0.45, 0.6 // correlations
	similarity = correlation(a, b)
	if !a.Textured || !b.Textured {
		return similarity, similarity >= plain && sameColours(a, b)
	}
	if similarity < alikeCorrelation {
		similarity = shiftedCorrelation(a, b)
	}
	return similarity, similarity >= textured
}
