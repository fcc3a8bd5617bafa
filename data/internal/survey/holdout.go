package survey

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

// Role is what a run does with an image of its training split.
type Role uint8

// The roles.
const (
	Undecided Role = iota
	Trained
	Scored
	// Unused is neither: a frame at the edge of a stretch that is held out.
	Unused
)

const (
	// From stableGroups and stableImages up, each group's own hash decides its side, so that adding photos moves no other.
	// In a smaller set, chance would too often leave few to score, or too many.
	stableGroups, stableImages = 40, 50
	// smallGroup is the most images of a group that is left to its hash. A larger one would tip the share that is held out.
	smallGroup = 20
	// leastVideo is the fewest frames that are cut into stretches.
	leastVideo = 8
	// leastPart is the fewest images of a dataset that give one up.
	leastPart = 4
)

// HoldOut is a training split, divided.
type HoldOut struct {
	Roles []Role // by image; none is Undecided
	// Grouped counts the images that are in a group with others, and Groups those groups.
	Grouped, Groups int
	// CutVideos is the number of groups that were too large to hold out whole, and gave stretches.
	CutVideos int
	// SameFootage counts the scored images that come from a video of which other frames are trained on.
	SameFootage int
}

// unit is images that are held out together: a group, or a stretch of a video.
type unit struct {
	hash   uint64 // of the least name, which only a new member can change
	images []int
	scored []int // images, but for the edges of a stretch
	held   bool
}

// divider is a hold-out in the making.
type divider struct {
	HoldOut
	images  []Image
	links   [][]link // by image
	units   []*unit
	trained []int // boxes that are left to train on, by class
	held    int   // images
}

// Divide holds out about a tenth of the Undecided images of each part, by whole groups, and some of each class that can spare a group.
// Every class keeps a box in training. It may hold out none.
func Divide(images []Image, roles []Role, classes int) HoldOut {
	frames, cuts := frameLinks(images)
	links := append(sameFileLinks(images), frames...)
	groups := connect(len(images), links)
	links = append(links, alikeLinks(images, groups)...)
	videos := groups.clone()
	for _, l := range cuts {
		videos.union(l.a, l.b)
	}

	d := &divider{images: images, links: make([][]link, len(images)), trained: make([]int, classes)}
	d.Roles = slices.Clone(roles)
	for _, l := range links {
		d.links[l.a], d.links[l.b] = append(d.links[l.a], l), append(d.links[l.b], l)
	}
	undecided := map[int][]int{} // by part
	total := 0
	for i, role := range roles {
		if role == Undecided {
			undecided[images[i].Part] = append(undecided[images[i].Part], i)
			total++
		}
		if role == Undecided || role == Trained {
			d.countBoxes([]int{i}, +1)
		}
	}
	for _, part := range slices.Sorted(maps.Keys(undecided)) {
		sets := groups
		several := areSeveralVideos(videos.partition(undecided[part]), len(undecided[part]))
		if several {
			sets = videos
		}
		d.dividePart(sets.partition(undecided[part]), decidedRoles(sets, roles), several)
	}
	d.coverClasses(total)
	for i, role := range d.Roles {
		d.Roles[i] = cmp.Or(role, Trained)
	}
	d.SameFootage = countSameFootage(videos, d.Roles)
	return d.HoldOut
}

// decidedRoles returns a function that gives the role that other members of a group have already, if any.
func decidedRoles(groups *disjointSets, roles []Role) func(group []int) Role {
	decided := map[int]Role{}
	for i, role := range roles {
		if role != Undecided {
			decided[groups.find(i)] = max(decided[groups.find(i)], role)
		}
	}
	return func(group []int) Role { return decided[groups.find(group[0])] }
}

// dividePart holds out a tenth of one dataset. Of several videos it cuts one only if whole ones leave too little to score.
func (d *divider) dividePart(groups [][]int, decided func(group []int) Role, severalVideos bool) {
	total, heldBefore := 0, d.held
	for _, group := range groups {
		total += len(group)
		if len(group) > 1 {
			d.Grouped += len(group)
			d.Groups++
		}
	}
	var small, large, long []*unit
	for _, group := range groups {
		isLong := len(group) >= leastVideo && 4*len(group) > total
		switch {
		case isLong && severalVideos && decided(group) == Undecided:
			long = append(long, d.newUnit(group, group))
		case isLong:
			d.holdStretches(group)
		case decided(group) == Trained:
		case decided(group) != Undecided:
			d.hold(d.newUnit(group, group))
		case len(group) <= smallGroup:
			small = append(small, d.newUnit(group, group))
		default:
			large = append(large, d.newUnit(group, group))
		}
	}
	whole := byHash(slices.Concat(small, large))
	if effectiveNumber(small) >= stableGroups && imagesIn(small) >= stableImages {
		for _, u := range byHash(small) {
			if u.hash <= math.MaxUint64/10 {
				d.hold(u)
			}
		}
		d.holdTenth(byHash(large), imagesIn(large))
	} else {
		d.holdTenth(whole, imagesIn(whole))
		for _, u := range whole { // whose videos may each be over a fifth
			if 20*(d.held-heldBefore) < total && 4*len(u.images) <= total {
				d.hold(u)
			}
		}
	}
	d.divideLongVideos(long, total, d.held-heldBefore)
	if d.held > heldBefore || total < leastPart {
		return
	}
	for _, u := range whole {
		if 3*len(u.images) <= total && d.hold(u) {
			return
		}
	}
	// No group can be spared, as when each class was filmed once.
	for _, u := range whole {
		if len(u.images) >= leastVideo {
			d.cutUnit(u)
		}
	}
}

func (d *divider) newUnit(images, scored []int) *unit {
	least := d.images[images[0]].Name
	for _, i := range images {
		least = min(least, d.images[i].Name)
	}
	hash := sha256.Sum256([]byte(least))
	u := &unit{hash: binary.BigEndian.Uint64(hash[:]), images: images, scored: scored}
	d.units = append(d.units, u)
	return u
}

func byHash(units []*unit) []*unit {
	slices.SortFunc(units, func(a, b *unit) int { return cmp.Or(cmp.Compare(a.hash, b.hash), a.images[0]-b.images[0]) })
	return units
}

func imagesIn(units []*unit) (total int) {
	for _, u := range units {
		total += len(u.images)
	}
	return total
}

// effectiveNumber is the number of equal units whose total would vary as much by chance.
func effectiveNumber(units []*unit) int {
	squares := 0
	for _, u := range units {
		squares += len(u.images) * len(u.images)
	}
	return imagesIn(units) * imagesIn(units) / max(1, squares)
}

// holdTenth takes units in order until it has a tenth of total. It passes over those that would make it more than a fifth.
func (d *divider) holdTenth(units []*unit, total int) {
	count := 0
	for _, u := range units {
		if count >= total/10 {
			return
		}
		if 5*(count+len(u.images)) <= total && d.hold(u) {
			count += len(u.images)
		}
	}
}

// hold holds out a unit, unless it has nothing to score or a class's last training box.
func (d *divider) hold(u *unit) bool {
	if u.held || len(u.scored) == 0 {
		return false
	}
	if emptied := d.countBoxes(u.images, -1); emptied {
		d.countBoxes(u.images, +1)
		return false
	}
	for _, i := range u.images {
		d.Roles[i] = Unused
	}
	for _, i := range u.scored {
		d.Roles[i] = Scored
	}
	u.held = true
	d.held += len(u.images)
	return true
}

// countBoxes adds the images' boxes to training, or with -1 removes them, and reports whether that emptied a class.
func (d *divider) countBoxes(images []int, sign int) (emptied bool) {
	for _, i := range images {
		for _, box := range d.images[i].Boxes {
			d.trained[box.Class] += sign
			emptied = emptied || d.trained[box.Class] == 0
		}
	}
	return emptied
}

// coverClasses holds out one more unit for each class that has no box to score, the commonest class first.
// A set of many rare classes would lose most of its images so, and therefore only gives up a fifth for those.
func (d *divider) coverClasses(total int) {
	const commonUnits = 5 // a class in as many is scored even if that takes a third
	scored := d.scoredClasses()
	unitsWith := make([][]*unit, len(d.trained))
	for _, u := range byHash(d.units) {
		for _, i := range u.scored {
			for _, box := range d.images[i].Boxes {
				if have := unitsWith[box.Class]; !scored[box.Class] && (len(have) == 0 || have[len(have)-1] != u) {
					unitsWith[box.Class] = append(have, u)
				}
			}
		}
	}
	classes := make([]int, len(unitsWith))
	for class := range classes {
		classes[class] = class
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(len(unitsWith[b]), len(unitsWith[a])) })
	for _, class := range classes {
		most := total / 5
		if len(unitsWith[class]) >= commonUnits {
			most = total / 3
		}
		for _, u := range unitsWith[class] {
			if !scored[class] && d.held+len(u.images) <= most && d.hold(u) {
				for _, i := range u.scored {
					d.markClasses(scored, i)
				}
			}
		}
	}
}

// scoredClasses reports, by class, whether a box is scored so far.
func (d *divider) scoredClasses() []bool {
	scored := make([]bool, len(d.trained))
	for i, role := range d.Roles {
		if role == Scored {
			d.markClasses(scored, i)
		}
	}
	return scored
}

func (d *divider) markClasses(classes []bool, image int) {
	for _, box := range d.images[image].Boxes {
		classes[box.Class] = true
	}
}
