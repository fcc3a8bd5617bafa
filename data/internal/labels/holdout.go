package labels

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

// MinHoldOut is the number of images below which none is held out.
const MinHoldOut = 10

// HoldOut takes a tenth of the images for validation, chosen by the hash of their names. Copies of one photo
// stay together, and every class keeps a box in training. val has no images if none can be spared.
func (s *Set) HoldOut() (train, val *Set) {
	type photo struct {
		hash   [sha256.Size]byte
		images []int
	}
	var photos []photo
	byName := make(map[string]int, len(s.Images))
	for i := range s.Images {
		name, _ := s.Images[i].Photo()
		if _, seen := byName[name]; !seen {
			byName[name] = len(photos)
			photos = append(photos, photo{hash: sha256.Sum256([]byte(name))})
		}
		p := &photos[byName[name]]
		p.images = append(p.images, i)
	}
	slices.SortFunc(photos, func(a, b photo) int { return bytes.Compare(a.hash[:], b.hash[:]) })

	left := s.BoxesPerClass()
	// move adds the images' boxes to training, or with -1 removes them, and reports whether that emptied a class.
	move := func(images []int, sign int) (emptied bool) {
		for _, i := range images {
			for _, o := range s.Images[i].Objects {
				if Trainable(o) {
					left[o.Class] += sign
					emptied = emptied || left[o.Class] == 0
				}
			}
		}
		return emptied
	}
	held, count, target := make([]bool, len(s.Images)), 0, len(s.Images)/MinHoldOut
	for _, p := range photos {
		if count >= target {
			break
		}
		if emptied := move(p.images, -1); emptied || 3*(count+len(p.images)) > len(s.Images) {
			move(p.images, +1)
			continue
		}
		for _, i := range p.images {
			held[i] = true
		}
		count += len(p.images)
	}

	train, val = &Set{Origin: s.Origin, Classes: s.Classes}, &Set{Origin: s.Origin, Classes: s.Classes}
	for i, im := range s.Images {
		if held[i] {
			val.Images = append(val.Images, im)
		} else {
			train.Images = append(train.Images, im)
		}
	}
	return train, val
}
