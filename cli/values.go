package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"goyolox/internal/graph"
	"goyolox/internal/sample"
)

// These are the flag values that pflag does not have. Each String is one that Set reads back.

// numbers splits "640", "640x480", "0.5,1.5" or "(640, 480)" into one or two numbers.
func numbers(text string) ([]float64, bool) {
	fields := strings.FieldsFunc(strings.Trim(text, " ()[]"), func(r rune) bool { return strings.ContainsRune(" ,xX×", r) })
	values := make([]float64, len(fields))
	for i, field := range fields {
		var err error
		if values[i], err = strconv.ParseFloat(field, 64); err != nil || math.IsNaN(values[i]) || math.IsInf(values[i], 0) {
			return nil, false
		}
	}
	return values, len(values) == 1 || len(values) == 2
}

// wholePair reads one whole number for both, or two.
func wholePair(text string) (first, second int, ok bool) {
	values, ok := numbers(text)
	if !ok || slices.ContainsFunc(values, func(v float64) bool { return v != math.Trunc(v) || v < 0 || v > math.MaxInt32 }) {
		return 0, 0, false
	}
	return int(values[0]), int(values[len(values)-1]), true
}

const largestSide = 16384

type sizeValue struct{ sample.Size }

func (*sizeValue) Type() string { return "N|HxW" }

func (v *sizeValue) String() string {
	if v.Size == (sample.Size{}) {
		return ""
	}
	return formatSize(v.Size)
}

func formatSize(s sample.Size) string {
	if s.Height == s.Width {
		return strconv.Itoa(s.Height)
	}
	return fmt.Sprintf("%dx%d", s.Height, s.Width)
}

func (v *sizeValue) Set(text string) error {
	height, width, ok := wholePair(text)
	if !ok || min(height, width) < 1 || max(height, width) > largestSide {
		return fmt.Errorf("give a side such as 640, or height and width such as 384x640, up to %d", largestSide)
	}
	up := func(side int) int { return (side + graph.SizeMultiple - 1) / graph.SizeMultiple * graph.SizeMultiple }
	if up(height) != height || up(width) != width {
		return fmt.Errorf("sides must be multiples of %d; use %s", graph.SizeMultiple, formatSize(sample.Size{Height: up(height), Width: up(width)}))
	}
	v.Height, v.Width = height, width
	return nil
}

// multiscaleValue counts steps of 32 pixels.
type multiscaleValue struct{ smaller, greater int }

func (*multiscaleValue) Type() string { return "N|DOWN,UP" }

func (v *multiscaleValue) String() string {
	if v.smaller == v.greater {
		return strconv.Itoa(v.smaller)
	}
	return fmt.Sprintf("%d,%d", v.smaller, v.greater)
}

func (v *multiscaleValue) Set(text string) error {
	var ok bool
	if v.smaller, v.greater, ok = wholePair(text); !ok {
		return errors.New("give the steps of 32 pixels either way, such as 5, or down and up, such as 3,7")
	}
	return nil
}

type scaleValue struct{ low, high *float64 }

func (scaleValue) Type() string { return "MIN,MAX" }

func (v scaleValue) String() string {
	if *v.high == 0 {
		return ""
	}
	return fmt.Sprintf("%g,%g", *v.low, *v.high)
}

func (v scaleValue) Set(text string) error {
	values, ok := numbers(text)
	if !ok {
		return errors.New("give a range such as 0.5,1.5")
	}
	if len(values) == 1 { // as upstream reads a single number
		values = []float64{1 - values[0], 1 + values[0]}
	}
	*v.low, *v.high = values[0], values[1]
	return nil
}

// batchValue is 0 for auto.
type batchValue int

func (*batchValue) Type() string { return "N|auto" }

func (v *batchValue) String() string {
	if *v == 0 {
		return "auto"
	}
	return strconv.Itoa(int(*v))
}

func (v *batchValue) Set(text string) error {
	const largest = 1 << 20
	n, err := strconv.Atoi(text)
	if text != "auto" && (err != nil || n < 1 || n > largest) {
		return fmt.Errorf("give a number of images from 1 to %d, or auto", largest)
	}
	*v = batchValue(n)
	return nil
}

// choiceValue is one of a few words.
type choiceValue struct {
	value   *string
	choices []string
}

// choice makes the first of choices the default.
func choice(value *string, choices ...string) choiceValue {
	*value = choices[0]
	return choiceValue{value, choices}
}

func (v choiceValue) Type() string   { return strings.Join(v.choices, "|") }
func (v choiceValue) String() string { return *v.value }

func (v choiceValue) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(v.choices, text) {
		return fmt.Errorf("choose one of %s", strings.Join(v.choices, ", "))
	}
	*v.value = text
	return nil
}
