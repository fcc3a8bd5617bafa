// Package survey finds which images of a dataset show the same thing, and divides a dataset so that none of those is both
// trained on and scored. It opens no files, and its results depend on nothing but its input.
package survey

import (
	"cmp"
	"slices"

	"goyolox/internal/vision/sample"
)

// Image is what the survey knows of one image.
type Image struct {
	// Name is the same wherever the dataset lies. Roboflow's copies of one photo all have that photo's name.
	Name           string
	IsRoboflowCopy bool
	// Sequence is Name without the folders that name a split, so that the frames of a video sort together across splits.
	Sequence string
	// Part tells the splits apart, and the datasets that were joined.
	Part int
	// Boxes are in fractions of the image's width and height.
	Boxes []sample.Box
	*Content
}

// Content is what a file's bytes decide, and thus what can be cached. It is zero for a file that cannot be decoded.
type Content struct {
	Digest    uint64 // of the file's bytes
	Signature Signature
}

// relation is why two images belong together, from the surest reason to the weakest.
type relation int

const (
	sameFile   relation = iota // identical bytes, or Roboflow's copies of one photo
	nextFrame                  // neighbours in a video
	looksAlike                 // near copies, or views of one scene, under any names
)

// link joins two images, by their positions.
type link struct {
	a, b       int
	relation   relation
	similarity float32
}

// sameFileLinks joins each image to the first that has its bytes, and to the first copy of its photo.
func sameFileLinks(images []Image) []link {
	var links []link
	byDigest, byPhoto := make(map[uint64]int, len(images)), map[string]int{}
	for i, im := range images {
		if first, seen := byDigest[im.Digest]; seen {
			links = append(links, link{first, i, sameFile, 1})
		} else if im.Digest != 0 {
			byDigest[im.Digest] = i
		}
		if !im.IsRoboflowCopy {
			continue
		}
		if first, seen := byPhoto[im.Name]; seen {
			links = append(links, link{first, i, sameFile, 1})
		} else {
			byPhoto[im.Name] = i
		}
	}
	return links
}

// sortLinks puts the surest links first.
func sortLinks(links []link) {
	slices.SortFunc(links, func(x, y link) int {
		return cmp.Or(cmp.Compare(x.relation, y.relation), cmp.Compare(y.similarity, x.similarity), x.a-y.a, x.b-y.b)
	})
}

// disjointSets is a union-find over positions.
type disjointSets struct{ parent, size []int }

func newDisjointSets(n int) *disjointSets {
	sets := &disjointSets{parent: make([]int, n), size: slices.Repeat([]int{1}, n)}
	for i := range sets.parent {
		sets.parent[i] = i
	}
	return sets
}

func (s *disjointSets) clone() *disjointSets {
	return &disjointSets{parent: slices.Clone(s.parent), size: slices.Clone(s.size)}
}

func (s *disjointSets) find(i int) int {
	for s.parent[i] != i {
		s.parent[i] = s.parent[s.parent[i]]
		i = s.parent[i]
	}
	return i
}

func (s *disjointSets) sizeOf(i int) int { return s.size[s.find(i)] }

func (s *disjointSets) union(a, b int) {
	a, b = s.find(a), s.find(b)
	if a == b {
		return
	}
	if s.size[a] < s.size[b] {
		a, b = b, a
	}
	s.parent[b] = a
	s.size[a] += s.size[b]
}

// partition sorts some positions into their sets, and keeps their order.
func (s *disjointSets) partition(positions []int) [][]int {
	var sets [][]int
	index := make(map[int]int, len(positions))
	for _, i := range positions {
		root := s.find(i)
		if _, seen := index[root]; !seen {
			index[root] = len(sets)
			sets = append(sets, nil)
		}
		sets[index[root]] = append(sets[index[root]], i)
	}
	return sets
}

func connect(n int, links []link) *disjointSets {
	sets := newDisjointSets(n)
	for _, l := range links {
		sets.union(l.a, l.b)
	}
	return sets
}
