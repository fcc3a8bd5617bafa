package device

// Levels is the number of feature maps that predict boxes.
const Levels = 3

// BoxChannels is the width of a box predictor before padding: tx, ty, tw, th, objectness.
const BoxChannels = 5

// Level is the predictors' output on one feature map. The ops that read it add the biases, in float32.
type Level struct {
	Stride    int    // input pixels a cell
	Box       Tensor // packed, BoxChannels and padding
	Class     Tensor // packed, Classes and padding
	BoxBias   Ptr
	ClassBias Ptr
}

// Head is the raw predictions for a batch. An image's anchors are ordered by level, row and column.
type Head struct {
	Classes int
	Levels  [Levels]Level
}

// Anchors is the number of anchors in one image.
func (h Head) Anchors() int {
	n := 0
	for _, l := range h.Levels {
		n += l.Box.H * l.Box.W
	}
	return n
}

// Label is a box to learn, in input pixels. Its sides are positive; its centre may lie anywhere.
type Label struct {
	CX, CY, W, H float32
	Class        int32
}

// Labels is the boxes of a batch.
type Labels struct {
	Starts   Ptr // int32 [N+1]: image i has Boxes[Starts[i]:Starts[i+1]], and Starts[0] is 0
	Boxes    Ptr // Label [Capacity]
	Capacity int // at least 1; one image may have them all
}

// Assignment says which box each anchor learns.
type Assignment struct {
	Box Ptr // int32 [N][anchors]: an index among the image's own boxes, or -1
	IoU Ptr // [N][anchors]: of the prediction with that box, or 0
}

// Assign is SimOTA. Of equal costs, the lower anchor and the lower box win.
// A box with no candidate at all claims nothing.
type Assign struct {
	Head   Head
	Labels Labels
	Out    Assignment
	Claims Ptr // out, int32 [Capacity]: each box's dynamic k; undefined past the last box
}

// LevelGrad is the gradient of a Level, laid out alike.
type LevelGrad struct {
	Box, Class         Tensor
	BoxBias, ClassBias Ptr
}

// Losses is the terms of the loss, each with its weight and divided by max(1, Positives).
type Losses struct {
	IoU, Objectness, Class, L1 float32
	Positives                  float32
}

// Loss is YOLOX's loss, and the gradient of its total times Counters.LossScale.
type Loss struct {
	Head       Head
	Labels     Labels
	Assignment Assignment
	Settings   Ptr // StepSettings
	Counters   Ptr // Counters
	Grads      [Levels]LevelGrad
	Losses     Ptr // out, Losses; never scaled
}

// Candidate is an anchor's box in input pixels, with its best class (the lowest of equals)
// and the score sigmoid(objectness) x sigmoid(class).
type Candidate struct {
	X0, Y0, X1, Y1 float32
	Score          float32
	Class          int32
}

// Decode turns each anchor into a Candidate.
type Decode struct {
	Head Head
	Out  Ptr // Candidate [N][anchors]
}

func (Assign) isOp() {}
func (Loss) isOp()   {}
func (Decode) isOp() {}
