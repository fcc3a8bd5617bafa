package cli

import (
	"math"

	"goyolox/augment"
	"goyolox/internal/graph"
	"goyolox/internal/sample"
	"goyolox/models"
)

// recipe is how upstream trains a model.
type recipe struct {
	side, smallest, largest int // of the input, and of its multi-scale range
	augment                 augment.Recipe
}

// recipeOf also serves unpublished widths, with that of the nearest published model.
func recipeOf(shape models.Config) recipe {
	const tinyWidth = 24
	r := recipe{640, 480, 800, augment.Recipe{
		Mosaic: 1, Mixup: 1, HSV: 1, Flip: 0.5, Degrees: 10, Shear: 2, Translate: 0.1, ScaleMin: 0.1, ScaleMax: 2,
	}}
	if shape.Width <= tinyWidth { // small models underfit, so they get gentler augmentation
		r.side, r.smallest, r.largest = 416, 320, 640
		r.augment.Mixup, r.augment.ScaleMin, r.augment.ScaleMax = 0, 0.5, 1.5
		if shape.Depthwise {
			r.augment.Mosaic = 0.5
		}
	}
	return r
}

// multiscale scales the recipe's range to a base size, short of sizes at which a side would vanish.
func (r recipe) multiscale(base sample.Size) multiscaleValue {
	cells := base.Height / graph.SizeMultiple
	scaled := func(side int) int { return int(math.Round(float64(cells*side) / float64(r.side))) }
	fewest := (base.Height + base.Width - 1) / base.Width
	return multiscaleValue{smaller: cells - max(fewest, scaled(r.smallest)), greater: scaled(r.largest) - cells}
}
