package data

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"goyolox/data/internal/labels"
	"goyolox/internal/vision/sample"
)

// Division says what a run does with each image of a dataset. Checkpoints store it, so that a run keeps it whatever later surveys find.
// Its lists are positions in a split, in order.
type Division struct {
	// Of describes the training split as it was given. Each of its images that no list has is trained on.
	Of      string `json:"of"`
	HeldOut []int  `json:"held_out,omitempty"` // validated on
	Edges   []int  `json:"edges,omitempty"`    // of the stretches that are held out, and not scored
	Copies  []int  `json:"copies,omitempty"`   // of images that are scored

	// GivenVal is the number of validation images that the dataset has of its own. The held-out ones follow those.
	GivenVal int `json:"given_val,omitempty"`
	// Leaked has, for val and test, the images that are copies or neighbouring frames of some that are trained on.
	Leaked map[string]Leaked `json:"leaked,omitempty"`
	// SameFootage counts the held-out images that come from videos of which other frames are trained on.
	SameFootage Counted `json:"same_footage,omitzero"`

	// These know the images again in a dataset that has changed. TrainedFiles is a sample if TrainedAll is false.
	TrainedFiles digests `json:"trained_files,omitempty"`
	HeldOutFiles digests `json:"held_out_files,omitempty"`
	EdgeFiles    digests `json:"edge_files,omitempty"`
	TrainedAll   bool    `json:"trained_all,omitempty"`
}

// Leaked lists images of a split that flatter its score.
type Leaked struct {
	Of     string `json:"of"` // describes the split
	Images []int  `json:"images"`
}

// Counted is a number of a split's images.
type Counted struct {
	Of     string `json:"of"` // describes the split
	Images int    `json:"images"`
}

// digests is 8 bytes for each of some files.
type digests []byte

func (d digests) with(digest uint64) digests { return binary.BigEndian.AppendUint64(d, digest) }

func (d digests) set() map[uint64]bool {
	set := make(map[uint64]bool, len(d)/8)
	for ; len(d) >= 8; d = d[8:] {
		set[binary.BigEndian.Uint64(d)] = true
	}
	delete(set, 0) // stands for any file that could not be read
	return set
}

// String is the text that ParseDivision reads.
func (v *Division) String() string {
	text, _ := json.Marshal(v) // it has only numbers and text
	return string(text)
}

// ParseDivision returns nil for an empty text, which is what a run has that was stored before there were divisions.
func ParseDivision(text string) (*Division, error) {
	if text == "" {
		return nil, nil
	}
	v := new(Division)
	if err := json.Unmarshal([]byte(text), v); err != nil {
		return nil, fmt.Errorf("the record of the run's hold-out is damaged: %w", err)
	}
	return v, nil
}

// LeakedIn returns the positions of the images that flatter the score of a source, if that is the run's val or test split. v may be nil.
func (v *Division) LeakedIn(source sample.Source) []int {
	if v == nil || len(v.Leaked) == 0 {
		return nil
	}
	described := sample.Describe(source)
	for _, name := range labels.Splits {
		if leaked, found := v.Leaked[name]; found && leaked.Of == described {
			return leaked.Images
		}
	}
	return nil
}

// SameFootageIn counts the images of a source that come from videos that are trained on, if it is the run's val split. v may be nil.
func (v *Division) SameFootageIn(source sample.Source) int {
	if v == nil || v.SameFootage.Images == 0 || v.SameFootage.Of != sample.Describe(source) {
		return 0
	}
	return v.SameFootage.Images
}

// marks returns a mark for each of n images, which is set at the positions in any of the lists.
func marks(n int, lists ...[]int) []bool {
	marked := make([]bool, n)
	for _, i := range slices.Concat(lists...) {
		if i >= 0 && i < n { // a dataset that has shrunk is refused later, by its description
			marked[i] = true
		}
	}
	return marked
}

// apply returns what is left to train on, and what is validated on. Either of the results, and given, may be nil.
func (v *Division) apply(whole, given *split) (train, val *split) {
	n := whole.source.Len()
	train = whole
	if len(v.HeldOut)+len(v.Edges)+len(v.Copies) > 0 {
		train = whole.part(marks(n, v.HeldOut, v.Edges, v.Copies), false)
	}
	return train, withHeldOut(given, whole.part(marks(n, v.HeldOut), true))
}

// withHeldOut joins a dataset's own validation images and those that are held out. Either may be nil.
func withHeldOut(given, held *split) *split {
	if given == nil {
		return held
	}
	if held == nil {
		return given
	}
	return join(slices.Concat(given.leaves(), held.leaves()))
}

// Training is what a run trains and validates on.
type Training struct {
	Train, Val sample.Source // Val may be nil
	// HeldOut names the images of Val that come from the training split.
	HeldOut []string
	// Division is what decided them.
	Division *Division

	train *split
}

// ForTraining is Divide and then Divided, for one process and weights that have not seen the dataset. val may be nil.
func (d *Dataset) ForTraining(ctx context.Context) (train, val sample.Source, heldOut []string, err error) {
	division, err := d.Divide(ctx, nil)
	if err != nil {
		return nil, nil, nil, err
	}
	t, err := d.Divided(ctx, division)
	return t.Train, t.Val, t.HeldOut, err
}

// Divided returns what a run with that division trains and validates on. It runs the checks that are cheap enough to precede every run,
// and logs what it finds.
func (d *Dataset) Divided(ctx context.Context, v *Division) (Training, error) {
	t, err := d.training(ctx, func(whole, given *split) (train, val *split, heldOut []string, err error) {
		train, val = v.apply(whole, given)
		heldOut, err = whole.names(ctx, v.HeldOut)
		return train, val, heldOut, err
	})
	if err != nil {
		return Training{}, err
	}
	t.Division = v
	if n := len(v.Copies); n > 0 {
		d.config.Log.Info(fmt.Sprintf("%s not trained on, for having a copy among the validation or test images. `goyolox check` lists them.",
			english.Plural(n, "training image is", "training images are")))
	}
	return t, nil
}

// names returns the names of some of a split's images. Those in shards are read for it, unless a survey has them.
func (s *split) names(ctx context.Context, positions []int) ([]string, error) {
	var names []string
	wanted := marks(s.source.Len(), positions)
	for _, leaf := range s.leaves() {
		for i, isWanted := range wanted[:leaf.source.Len()] {
			switch {
			case !isWanted:
			case leaf.files != nil:
				names = append(names, leaf.files.Set.Images[i].Name)
			case leaf.surveyed != nil:
				names = append(names, leaf.surveyed.Labels[i].Name)
			default:
				im, _, err := leaf.shards.Read(ctx, i)
				if err != nil {
					return nil, err
				}
				names = append(names, im.Name)
			}
		}
		wanted = wanted[leaf.source.Len():]
	}
	return names, nil
}
