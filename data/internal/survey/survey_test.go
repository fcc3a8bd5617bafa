package survey

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"goyolox/internal/vision/sample"
)

// view is a look at an endless landscape, which its seed decides.
type view struct {
	seed         uint64
	pan          float64 // in widths of the view
	side         int     // in pixels; 0 is 32
	noise, light float64 // in grey levels
	mirrored     bool
	barred       bool // as in a letterbox
}

func (v view) draw(random *rand.Rand) sample.Image {
	type wave struct{ x, y, phase float64 }
	landscape := rand.New(rand.NewPCG(v.seed, 0))
	var waves [24]wave
	for i := range waves {
		waves[i] = wave{70 * (landscape.Float64() - 0.5), 70 * (landscape.Float64() - 0.5), 7 * landscape.Float64()}
	}
	side := max(v.side, 32)
	img := sample.Image{Pix: make([]byte, side*side*sample.PixelBytes), Width: side, Height: side}
	for i := range side * side {
		x, y := (float64(i%side)+0.5)/float64(side), (float64(i/side)+0.5)/float64(side)
		if v.mirrored {
			x = 1 - x
		}
		grey := 110 + v.light + v.noise*random.NormFloat64() + 30*x + 15*y
		for _, w := range waves {
			grey += 7 * math.Sin(w.x*(x+v.pan)+w.y*y+w.phase)
		}
		if v.barred && (y < 0.15 || y > 0.85) {
			grey = 0
		}
		for channel := range 3 {
			img.Pix[i*sample.PixelBytes+channel] = byte(min(max(grey, 0), 255))
		}
	}
	return img
}

// album makes images. Each has one box, which its view decides.
type album struct {
	random *rand.Rand
	images []Image
}

func newAlbum() *album { return &album{random: rand.New(rand.NewPCG(1, 2))} }

// add makes up a name if it is given none.
func (a *album) add(name string, v view) *Image {
	if name == "" {
		name = fmt.Sprintf("%x.jpg", a.random.Uint64())
	}
	x := float32(math.Mod(float64(v.seed)*0.37+v.pan, 0.9))
	a.images = append(a.images, Image{
		Name: name, Sequence: name, Boxes: []sample.Box{{X0: x, X1: x + 0.1, Y1: 0.1}},
		Content: &Content{Digest: a.random.Uint64(), Signature: Sign(v.draw(a.random))},
	})
	return &a.images[len(a.images)-1]
}

func (a *album) addPhotos(count int) {
	for range count {
		a.add(fmt.Sprintf("IMG_%04d.jpg", len(a.images)), view{seed: uint64(1000 + len(a.images))})
	}
}

func (a *album) divide(classes int) HoldOut {
	return Divide(a.images, make([]Role, len(a.images)), classes)
}

func countOf(roles []Role, role Role) (n int) {
	for _, r := range roles {
		if r == role {
			n++
		}
	}
	return n
}

func TestNoisyFramesStayTogetherUnderAnyNames(t *testing.T) {
	for _, naming := range []string{"by photo", "in one series", "at random"} {
		a := newAlbum()
		for i := range 15 * 16 {
			names := map[string]string{"by photo": fmt.Sprintf("p%d_%d.jpg", i/16, i%16), "in one series": fmt.Sprintf("%d.jpg", i)}
			a.add(names[naming], view{seed: uint64(i / 16), noise: 8, pan: 0.03 * a.random.Float64()})
		}
		held := a.divide(1)
		for frames := range slices.Chunk(held.Roles, 16) {
			if countOf(frames, frames[0]) != 16 {
				t.Errorf("named %s, a photo's frames are %v", naming, frames)
			}
		}
		if scored := countOf(held.Roles, Scored); held.Groups != 15 || scored != 32 {
			t.Errorf("named %s: %d groups, and %d images scored", naming, held.Groups, scored)
		}
	}
}

func TestNearCopiesAreFound(t *testing.T) {
	for _, c := range []struct {
		change view
		isCopy bool
	}{
		{view{side: 75}, true}, {view{noise: 6}, true}, {view{light: 40}, true}, {view{mirrored: true}, false}, {view{pan: 0.02}, false},
	} {
		const photos, copies = 300, 20
		a := newAlbum()
		a.addPhotos(photos)
		for i := range copies {
			c.change.seed = uint64(1000 + i)
			a.add("", c.change)
		}
		matches := Matches(a.images[:photos], a.images[photos:], nil)
		for i := range copies {
			if match, found := matches[photos+i]; !found || match != (Match{i, c.isCopy}) {
				t.Errorf("%+v: copy %d has the match %v, %v", c.change, i, match, found)
			}
		}
		if len(matches) != 2*copies {
			t.Errorf("%+v: %d images have a match", c.change, len(matches))
		}
	}
}

func TestLetterboxBarsMakeNoGroup(t *testing.T) {
	a := newAlbum()
	for i := range 100 {
		a.add(fmt.Sprint(i, ".jpg"), view{seed: uint64(i), barred: true})
	}
	if held := a.divide(1); held.Grouped > 4 {
		t.Errorf("%d separate photos are in groups", held.Grouped)
	}
}

func TestAddingSeparatePhotosMovesNone(t *testing.T) {
	a := newAlbum()
	var before []Role
	for _, more := range []int{60, 1, 40, 300} {
		a.addPhotos(more)
		held := a.divide(1)
		if !slices.Equal(held.Roles[:len(before)], before) {
			t.Errorf("at %d photos, some have changed sides", len(a.images))
		}
		if scored := countOf(held.Roles, Scored); scored < len(a.images)/20 || scored > len(a.images)/5 {
			t.Errorf("%d of %d photos are held out", scored, len(a.images))
		}
		before = held.Roles
	}
}

func TestLongVideosGiveStretches(t *testing.T) {
	for _, c := range []struct {
		speed float64
		named bool
	}{{0.001, true}, {0.125, true}, {0.01, false}} {
		const frames = 150
		a := newAlbum()
		for i := range 2 * frames {
			name := ""
			if c.named {
				name = fmt.Sprintf("camera%d/%d.jpg", i/frames, i%frames)
			}
			a.add(name, view{seed: uint64(i / frames), pan: c.speed * float64(i%frames), noise: 1})
		}
		held := a.divide(1)
		for video := range slices.Chunk(held.Roles, frames) {
			if scored := countOf(video, Scored); scored < frames/15 || scored > frames/4 {
				t.Errorf("%+v: %d of a video's %d frames are scored", c, scored, frames)
			}
			for i := 1; i < frames; i++ {
				if pair := video[i-1 : i+1]; slices.Contains(pair, Scored) && slices.Contains(pair, Trained) {
					t.Errorf("%+v: of frames %d and %d, one is scored and one trained on", c, i-1, i)
				}
			}
		}
	}
}

func TestManyVideosAreHeldOutWhole(t *testing.T) {
	a := newAlbum()
	for i := range 6 * 30 {
		a.add(fmt.Sprintf("v%d_%d.jpg", i/30, i%30), view{seed: uint64(i / 30), pan: 0.1 * float64(i%30)})
	}
	held := a.divide(1)
	first := slices.Index(held.Roles, Scored)
	if first%30 != 0 || countOf(held.Roles, Scored) != 30 || countOf(held.Roles[first:first+30], Scored) != 30 {
		t.Errorf("the roles are %v", held.Roles)
	}
}

func TestEachClassThatCanSpareAGroupIsScored(t *testing.T) {
	a := newAlbum()
	a.addPhotos(100)
	// The rare classes go to photos that their hash leaves in training: ten of class 1, two of class 2 and one of class 3.
	rare := append(slices.Repeat([]int32{1}, 10), 2, 2, 3)
	for i, role := range a.divide(1).Roles {
		if role == Trained && len(rare) > 0 {
			a.images[i].Boxes[0].Class, rare = rare[0], rare[1:]
		}
	}
	scored := make([]int, 4)
	for i, role := range a.divide(4).Roles {
		if role == Scored {
			scored[a.images[i].Boxes[0].Class]++
		}
	}
	if !slices.Equal(scored[1:], []int{1, 1, 0}) {
		t.Errorf("the scored images by class are %v", scored)
	}
}

func TestClassesThatWereEachFilmedOnceAreScored(t *testing.T) {
	a := newAlbum()
	for i := range 6 * 40 {
		a.add(fmt.Sprintf("v%d_%d.jpg", i/40, i%40), view{seed: uint64(i / 40), pan: 0.05 * float64(i%40)}).Boxes[0].Class = int32(i / 40)
	}
	for video := range slices.Chunk(a.divide(6).Roles, 40) {
		if countOf(video, Scored) == 0 || countOf(video, Trained) < 25 {
			t.Errorf("a video's roles are %v", video)
		}
	}
}

func TestFramesOfAStillCameraAreNeighboursAndNotCopies(t *testing.T) {
	a := newAlbum()
	for _, frame := range []int{0, 1, 3, 4, 2} {
		a.add(fmt.Sprintf("frame%d.jpg", frame), view{noise: 1})
	}
	if match, found := Matches(a.images[:4], a.images[4:], nil)[4]; !found || match.Copy {
		t.Errorf("got %v, %v", match, found)
	}
}

// addVideos adds videos of those lengths, each with a change of scene every ten frames.
func (a *album) addVideos(lengths ...int) {
	for video, frames := range lengths {
		for i := range frames {
			a.add(fmt.Sprintf("v%d_%d.jpg", video, i), view{seed: uint64(100*video + i/10), pan: 0.01 * float64(i%10)})
		}
	}
}

func TestOneOfSeveralVideosIsHeldOutWithAllItsScenes(t *testing.T) {
	for _, lengths := range [][]int{{40, 40, 40}, {60, 40, 50}, {30, 30, 30, 30, 30, 30}, {80, 20, 70}} {
		a := newAlbum()
		a.addVideos(lengths...)
		held := a.divide(1)
		roles, whole := held.Roles, 0
		for _, frames := range lengths {
			if countOf(roles[:frames], Scored) == frames {
				whole++
			} else if countOf(roles[:frames], Trained) != frames {
				t.Errorf("of %v, one video has the roles %v", lengths, roles[:frames])
			}
			roles = roles[frames:]
		}
		if whole != 1 || held.SameFootage != 0 || countOf(held.Roles, Scored) != slices.Min(lengths) {
			t.Errorf("of %v, %d videos and %d frames are held out", lengths, whole, countOf(held.Roles, Scored))
		}
	}
}

func TestFramesOfTrainedVideosAreCounted(t *testing.T) {
	for _, lengths := range [][]int{{100}, {60, 60}, {200, 20, 20}} {
		a := newAlbum()
		a.addVideos(lengths...)
		held := a.divide(1)
		if scored := countOf(held.Roles, Scored); scored == 0 || held.SameFootage != scored {
			t.Errorf("of %v, %d frames are scored, and %d counted", lengths, scored, held.SameFootage)
		}
	}
	a := newAlbum()
	a.addPhotos(100)
	if counted := a.divide(1).SameFootage; counted != 0 {
		t.Errorf("%d separate photos are counted", counted)
	}
}

func TestALongVideoIsCutForAClassThatOnlyItHas(t *testing.T) {
	a := newAlbum()
	a.addVideos(60, 40, 50)
	for i := range 60 {
		a.images[i].Boxes[0].Class = 1
	}
	held := a.divide(2)
	if cut := countOf(held.Roles[:60], Scored); cut == 0 || held.SameFootage != cut || countOf(held.Roles[60:], Scored) != 40 {
		t.Errorf("%d frames are counted, and the roles are %v", held.SameFootage, held.Roles)
	}
}

func TestSketchesPassTheAlikeAndStopChanceMatches(t *testing.T) {
	a := newAlbum()
	for i := range 600 {
		a.add("", view{seed: uint64(i / 2), pan: 0.06 * a.random.Float64() * float64(i%2), noise: 6})
	}
	alike, unlike := 0, 0
	for pair := range slices.Chunk(a.images, 2) {
		x, y := sketchOf(&pair[0].Signature), sketchOf(&pair[1].Signature)
		switch similarity := correlation(&pair[0].Signature, &pair[1].Signature); {
		case similarity >= alikeCorrelation && x.mayCorrelate(&y):
			alike++
		case similarity < 0.4 && !x.mayCorrelate(&y):
			unlike++
		case similarity >= alikeCorrelation || similarity < 0.4:
			t.Errorf("at a correlation of %.2f, the sketches say %v", similarity, x.mayCorrelate(&y))
		}
	}
	if alike < 30 || unlike < 30 {
		t.Errorf("only %d and %d pairs were tried", alike, unlike)
	}
}

func TestAVideoWhoseFramesSeldomOverlapIsKnownAsOne(t *testing.T) {
	a := newAlbum()
	for i := range 70 {
		scene := i - (i+2)/7 - (i+5)/7 // two pairs in seven show the same
		a.add(fmt.Sprintf("drive_%d.jpg", i), view{seed: uint64(scene), pan: 0.125 * float64(i%2)})
	}
	held := a.divide(1)
	if scored := countOf(held.Roles, Scored); scored == 0 || held.SameFootage != scored {
		t.Errorf("%d frames are scored, and %d counted", scored, held.SameFootage)
	}
}

func TestRadixSortAgreesWithTheLibrarys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([]uint64, 3000)
	for i := range keys {
		keys[i] = random.Uint64()&0x83818183_00000000 | uint64(i)
	}
	want := slices.Sorted(slices.Values(keys))
	sortByHighHalf(keys, make([]uint64, len(keys)))
	if !slices.Equal(keys, want) {
		t.Error("the order differs")
	}
}
