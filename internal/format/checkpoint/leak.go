package checkpoint

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// Leak counts the scored images that were trained on, or whose copies or neighbouring frames were. The zero Leak is none.
type Leak struct {
	Images int `json:"images"`
	Of     int `json:"of"`
	// APWithout and AP50Without score the other images. They are -1 if too few remain.
	APWithout   float64 `json:"ap_without"`
	AP50Without float64 `json:"ap50_without"`
}

// String is what to say beside the score, and empty for the zero Leak.
func (l Leak) String() string {
	const cause = "are in the training data, or have a copy or a neighbouring frame there"
	switch {
	case l.Images == 0:
		return ""
	case l.APWithout < 0:
		return fmt.Sprintf("%d of the %d scored images %s, so this score does not tell how the model does on new scenes.", l.Images, l.Of, cause)
	}
	return fmt.Sprintf("%d of the %d scored images %s. Without them: AP %.3f, AP50 %.3f.", l.Images, l.Of, cause, l.APWithout, l.AP50Without)
}

// SameFootage counts the scored images that come from videos of which other frames were trained on.
type SameFootage int

// String is what to say beside the score, and empty for 0.
func (n SameFootage) String() string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%s from the same footage as the training frames, so new footage may score far lower.",
		english.Plural(int(n), "scored frame comes", "scored frames come"))
}
