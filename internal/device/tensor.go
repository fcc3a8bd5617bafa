package device

// Type is the type of a tensor's elements.
type Type uint8

// The element types.
const (
	F32 Type = iota
	BF16
	F16
	U8
)

// Bytes is the size of one element.
func (t Type) Bytes() int { return [...]int{F32: 4, BF16: 2, F16: 2, U8: 1}[t] }

func (t Type) String() string {
	return [...]string{F32: "fp32", BF16: "bf16", F16: "fp16", U8: "u8"}[t]
}

// Tensor is an NHWC array, or a range of the channels of one. The zero Tensor is absent.
type Tensor struct {
	Ptr        Ptr
	Type       Type
	N, H, W, C int
	Stride     int // elements from one pixel to the next; the tensor is packed when this equals C
}

// Pixels is N x H x W.
func (t Tensor) Pixels() int { return t.N * t.H * t.W }

// Bytes is the size of the tensor's own elements.
func (t Tensor) Bytes() int { return t.Pixels() * t.C * t.Type.Bytes() }

// Slice returns count channels, starting at first.
func (t Tensor) Slice(first, count int) Tensor {
	t.Ptr, t.C = t.Ptr.Add(first*t.Type.Bytes()), count
	return t
}

// Window is a tensor that stands for the channels First to First+C of a wider one. Both are multiples of 8.
type Window struct {
	Tensor
	First int
	Spare bool // of a gradient: no later op reads it, so NormBackward may overwrite it
}

// MaxWindows is the most windows that one op has.
const MaxWindows = 4

// Filter is the shape of a convolution. It has no bias, and pads with Size/2 zeros.
type Filter struct {
	In, Out   int  // channels before padding; only the stem's In and a predictor's Out are no multiples of 8
	Size      int  // 1 or 3
	Stride    int  // 1, or 2 with Size 3 and an input of even height and width
	Depthwise bool // only with Size 3 and In == Out
	Learns    bool // each step changes its weights, so a device may pack them as it goes, and keep nothing
}

// Count is the number of weights. They are float32 [Out][Size][Size][In], or [Size][Size][Out] if depthwise.
func (f Filter) Count() int {
	if f.Depthwise {
		return f.Size * f.Size * f.Out
	}
	return f.Out * f.Size * f.Size * f.In
}

// Weights is a filter in device memory. A convolution may read either copy, so Master must be as Pack last saw it.
type Weights struct {
	Filter
	Master Ptr // Count float32 values
	Packed Ptr // PackedBytes in the device's own layout, as Pack last wrote them from Master
}
