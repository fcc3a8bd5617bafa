package survey

import (
	"math"
	"math/bits"
	"slices"

	"goyolox/internal/vision/order"
)

// The search for images that are alike is locality-sensitive hashing with a sliding window. In each round it sorts the images
// by some bits of their signatures, and compares each with the next few. So its cost for each image is bounded, whatever they show.
const (
	searchRounds = 20 // as the images are; turned copies are closer, and get fewer
	turnedRounds = 6
	searchWindow = 32
	keyBits      = 32
)

// sketch is a signature at two bits a cell.
type sketch struct {
	bits          [cells / 64]uint64 // the cell is clearly brighter than its surroundings
	strong        [cells / 64]uint64 // its contrast, of either sign, is high for this image
	ones, strongs int32
}

func sketchOf(s *Signature) (k sketch) {
	const clearly = 12 // of 127
	high := max(clearly, int64(0.6*math.Sqrt(float64(s.Energy)/cells)))
	for word := range k.bits {
		var bright, strong uint64
		for bit, cell := range s.Detail[64*word:][:64] {
			// The sign of a difference stands in for a branch, which would never be predicted.
			value := int64(int8(cell))
			bright |= uint64(clearly-value) >> 63 << bit
			strong |= uint64(high*high-value*value) >> 63 << bit
		}
		k.bits[word], k.strong[word] = bright, strong
		k.ones += int32(bits.OnesCount64(bright))
		k.strongs += int32(bits.OnesCount64(strong))
	}
	return k
}

// mayCorrelate estimates the correlation from the strong cells. The larger a set, the more pairs have close bits by chance,
// and comparing all their signatures would take time that grows faster than the set.
func (k *sketch) mayCorrelate(other *sketch) bool {
	const leastEstimate = 0.48 // images at alikeCorrelation give about 0.6
	agreement := 0
	for word := range k.bits {
		both := k.strong[word] & other.strong[word]
		agreement += bits.OnesCount64(both) - 2*bits.OnesCount64(both&(k.bits[word]^other.bits[word]))
	}
	return float64(agreement) >= leastEstimate*math.Sqrt(float64(k.strongs*other.strongs))
}

func (k *sketch) distance(other *sketch) int32 {
	a, b := &k.bits, &other.bits
	return int32(bits.OnesCount64(a[0]^b[0]) + bits.OnesCount64(a[1]^b[1]) + bits.OnesCount64(a[2]^b[2]) + bits.OnesCount64(a[3]^b[3]))
}

// eachCandidate calls visit for the pairs that may be alike, some of them more than once. distance is the smaller, the more alike they are.
func eachCandidate(images []Image, visit func(a, b int, distance int32)) {
	positions := make([]int, 0, len(images))
	upright, turned := make([]sketch, 0, len(images)), make([]sketch, 0, len(images))
	for i := range images {
		if s := &images[i].Signature; !s.isBlank() {
			positions = append(positions, i)
			upright = append(upright, sketchOf(s))
			turned = append(turned, sketchOf(s.oriented()))
		}
	}
	keys := make([]uint64, len(positions)) // the sampled bits, and then the index
	spare := make([]uint64, len(positions))
	sorted := make([]sketch, len(positions))
	for round := range searchRounds + turnedRounds {
		sketches := upright
		if round >= searchRounds {
			sketches = turned
		}
		sampleKeys(keys, sketches, round)
		sortByHighHalf(keys, spare)
		for i, key := range keys {
			sorted[i] = sketches[uint32(key)]
		}
		for i := range sorted {
			for j := i + 1; j < min(i+1+searchWindow, len(sorted)); j++ {
				// Unrelated sketches differ in over half as many bits as they have ones.
				distance := sorted[i].distance(&sorted[j])
				if 3*distance <= sorted[i].ones+sorted[j].ones && sorted[i].mayCorrelate(&sorted[j]) {
					visit(positions[uint32(keys[i])], positions[uint32(keys[j])], distance)
				}
			}
		}
	}
}

func sampleKeys(keys []uint64, sketches []sketch, round int) {
	var sampled [keyBits]uint8
	for i := range sampled {
		sampled[i] = uint8(order.Permute(order.Key(0, round), cells, i))
	}
	for i := range sketches {
		key := uint64(0)
		for _, cell := range sampled {
			key = key<<1 | sketches[i].bits[cell/64]>>(cell%64)&1
		}
		keys[i] = key<<32 | uint64(i)
	}
}

// sortByHighHalf is a stable radix sort, so that its time for each key is the same in a set of any size. It overwrites spare.
func sortByHighHalf(keys, spare []uint64) {
	for shift := 32; shift < 64; shift += 8 { // an even number of passes, which ends in keys
		var next [256]int // where the next key with each digit goes
		for _, key := range keys {
			next[byte(key>>shift)]++
		}
		start := 0
		for digit, count := range next {
			next[digit] = start
			start += count
		}
		for _, key := range keys {
			spare[next[byte(key>>shift)]] = key
			next[byte(key>>shift)]++
		}
		keys, spare = spare, keys
	}
}

// nearest keeps an image's closest candidates.
type nearest struct {
	count     int
	images    [3]int
	distances [3]int32
}

func (n *nearest) offer(image int, distance int32) {
	if n.count == len(n.images) && distance >= n.distances[n.count-1] || slices.Contains(n.images[:n.count], image) {
		return
	}
	n.count = min(n.count+1, len(n.images))
	i := n.count - 1
	for ; i > 0 && n.distances[i-1] > distance; i-- {
		n.images[i], n.distances[i] = n.images[i-1], n.distances[i-1]
	}
	n.images[i], n.distances[i] = image, distance
}

// verified returns a link from each image to those of its closest candidates that are alike.
func verified(images []Image, closest []nearest) []link {
	var links []link
	for a, n := range closest {
		for _, b := range n.images[:n.count] {
			if similarity, alike := compare(&images[a], &images[b]); alike {
				links = append(links, link{a, b, looksAlike, similarity})
			}
		}
	}
	return links
}

// alikeLinks links each image to those most like it, and returns those links. It also joins in groups all that are alike.
func alikeLinks(images []Image, groups *disjointSets) []link {
	const mostMisses = 64 // for each image, so that a set of many near misses stays quick
	closest, misses := make([]nearest, len(images)), make([]int, len(images))
	eachCandidate(images, func(a, b int, distance int32) {
		closest[a].offer(b, distance)
		closest[b].offer(a, distance)
		if misses[a] >= mostMisses || groups.find(a) == groups.find(b) {
			return
		}
		if _, alike := compare(&images[a], &images[b]); alike {
			groups.union(a, b)
		} else {
			misses[a]++
		}
	})
	links := verified(images, closest)
	for _, l := range links {
		groups.union(l.a, l.b)
	}
	return links
}
