// Package checkpoint is the format of a run's saved state. docs/formats.md describes it.
package checkpoint

import (
	"encoding/json"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"goyolox/internal/format/weights"
	"goyolox/internal/sys/usage"
	"goyolox/internal/vision/imagefile"
	"goyolox/internal/vision/sample"
	"goyolox/internal/vision/tiling"
)

// Version is the format that is written. All earlier ones are read.
const Version = 3

const (
	keyFormat  = "goyolox.format"
	keyClasses = "goyolox.classes"
	keySize    = "goyolox.size"
	keyRange   = "goyolox.raw_range"
	keyTile    = "goyolox.tile"
	keyConf    = "goyolox.confidence"
	keyRun     = "goyolox.run"
	keyBuffers = "goyolox.optimizer_buffers"
)

// Tensors are named with upstream's keys.
type Tensors = map[string]weights.Tensor

// Weights is a model to evaluate, from a checkpoint or from any upstream-keyed file.
type Weights struct {
	Path     string
	Tensors  Tensors
	Classes  []string      // nil if the file does not say
	Size     sample.Size   // that it was trained at; zero if the file does not say
	RawRange [2]int        // the values of 16-bit images that become 0 and 255; zero if none was given
	Tiling   tiling.Tiling // zero if the model sees whole images
	// Confidence is the threshold that gave the best F1 on the validation images, or 0 if that is not known.
	Confidence float64
}

// Checkpoint is all that a run needs to go on. Its Weights are the EMA.
type Checkpoint struct {
	Weights
	Live      Tensors            // the weights that the optimizer moves
	Optimizer map[string]Tensors // its buffers, by the names that it has for them
	Run       Run

	Version int // of the file that it was read from; 0 if that does not say
}

// livePrefix starts the keys of Checkpoint.Live in a file. Each of the optimizer's buffers has its name for a prefix.
const livePrefix = "live"

// unlistedBuffers are those that a file of version 1 or 2 may have. Later versions list theirs.
var unlistedBuffers = []string{"momentum", "exp_avg", "exp_avg_sq"}

// Run is the state of a run besides its tensors.
type Run struct {
	ID string `json:"id,omitempty"` // random, and the same on every host; versions before 3 have none

	Step         int     `json:"step"` // steps taken, the skipped ones included
	Updates      int     `json:"updates"`
	SkippedInRow int     `json:"skipped_in_row"`
	GoodInRow    int     `json:"good_in_row"`
	LossScale    float32 `json:"loss_scale"`

	Latest *Score `json:"latest"`          // evaluation; nil before the first
	Best   *Score `json:"best"`            // of best.safetensors
	Peak   *Peak  `json:"peak,omitempty"`  // nil in versions 1 and 2, whose Best is the highest
	Start  *Score `json:"start,omitempty"` // of the starting weights, if they knew the classes

	Stale        int `json:"stale,omitempty"`         // evaluations since the AP last rose
	StoppedAfter int `json:"stopped_after,omitempty"` // the epoch after which early stopping began the no-aug phase

	// Precision is that of the activations, unless it was fp32 or a release that did not say.
	Precision string `json:"precision,omitempty"`
	// ScoredIn is the precision of the evaluations, if it was another.
	ScoredIn string `json:"scored_in,omitempty"`

	Ranks    int               `json:"ranks"`
	Datasets map[string]string `json:"datasets"` // a description and fingerprint of each split
	Settings map[string]string `json:"settings"` // by long flag
}

// Score is the outcome of an evaluation.
type Score struct {
	Step int     `json:"step"`
	AP   float64 `json:"ap"`
	AP50 float64 `json:"ap50"`
	// Confidence is the threshold with the best overall F1, or 0 if the weights are too weak to have one.
	Confidence  float64     `json:"confidence,omitempty"`
	Leak        Leak        `json:"leaked,omitzero"`
	SameFootage SameFootage `json:"same_footage,omitempty"`
}

// Peak is the highest AP of a run, with the AP without each part of the images, from which its noise follows.
type Peak struct {
	AP        float64   `json:"ap"`
	Jackknife []float64 `json:"jackknife"`
}

// ReadWeights reads the model in a checkpoint, an exported file or one of upstream's.
func ReadWeights(path string) (*Weights, error) {
	file, err := weights.Read(path)
	if err != nil {
		return nil, err
	}
	c, err := decode(path, file)
	if err != nil {
		return nil, err
	}
	return &c.Weights, nil
}

// Parse reads a checkpoint.
func Parse(path string, content []byte) (*Checkpoint, error) {
	file, err := weights.Parse(path, content)
	if err != nil {
		return nil, err
	}
	if file.Metadata[keyRun] == "" {
		return nil, usage.Errorf("%s holds weights but not the state of a run; start a new run from it with -c", path)
	}
	return decode(path, file)
}

func decode(path string, file *weights.File) (*Checkpoint, error) {
	c := &Checkpoint{Weights: Weights{Path: path, Tensors: Tensors{}}, Live: Tensors{}, Optimizer: map[string]Tensors{}}
	if text, ok := file.Metadata[keyFormat]; ok {
		version, err := strconv.Atoi(text)
		if err != nil || version < 1 || version > Version {
			return nil, usage.Errorf("%s has format version %s, and this goyolox reads up to %d; use a newer release", path, text, Version)
		}
		c.Version = version
	}
	var size [2]int
	buffers := slices.Clone(unlistedBuffers)
	fields := map[string]any{
		keyClasses: &c.Classes, keySize: &size, keyRange: &c.RawRange, keyTile: &c.Tiling, keyConf: &c.Confidence,
		keyRun: &c.Run, keyBuffers: &buffers,
	}
	for key, field := range fields {
		text, ok := file.Metadata[key]
		if !ok {
			continue
		}
		if err := json.Unmarshal([]byte(text), field); err != nil {
			return nil, usage.Errorf("%s: the metadata %s is damaged: %w", path, key, err)
		}
	}
	c.Size = sample.Size{Height: size[0], Width: size[1]}
	if err := c.checkMetadata(); err != nil {
		return nil, err
	}

	for name, tensor := range file.Tensors {
		prefix, key, _ := strings.Cut(name, ".")
		switch {
		case prefix == livePrefix:
			c.Live[key] = tensor
		case slices.Contains(buffers, prefix):
			if c.Optimizer[prefix] == nil {
				c.Optimizer[prefix] = Tensors{}
			}
			c.Optimizer[prefix][key] = tensor
		default:
			c.Tensors[name] = tensor
		}
	}
	return c, nil
}

func (w *Weights) checkMetadata() error {
	raw := imagefile.Range{Min: w.RawRange[0], Max: w.RawRange[1]}
	if raw != (imagefile.Range{}) && !raw.Valid() {
		return usage.Errorf("%s: the metadata %s is damaged: %v is no range of 16-bit values", w.Path, keyRange, w.RawRange)
	}
	if w.Confidence < 0 || w.Confidence > 1 {
		return usage.Errorf("%s: the metadata %s is damaged: %g is not from 0 to 1", w.Path, keyConf, w.Confidence)
	}
	if !w.Tiling.Valid() {
		return usage.Errorf("%s: the metadata %s is damaged: %+v is out of range", w.Path, keyTile, w.Tiling)
	}
	return nil
}

// File returns the weights under upstream's keys and no others, with what is known of them as metadata.
func (w *Weights) File() *weights.File {
	metadata := map[string]string{keyFormat: strconv.Itoa(Version)}
	if w.Classes != nil {
		metadata[keyClasses] = jsonText(w.Classes)
	}
	if w.Size != (sample.Size{}) {
		metadata[keySize] = jsonText([2]int{w.Size.Height, w.Size.Width})
	}
	if w.RawRange != [2]int{} {
		metadata[keyRange] = jsonText(w.RawRange)
	}
	if w.Tiling.On() {
		metadata[keyTile] = jsonText(w.Tiling)
	}
	if w.Confidence > 0 {
		metadata[keyConf] = jsonText(w.Confidence)
	}
	return &weights.File{Tensors: maps.Clone(w.Tensors), Metadata: metadata}
}

// jsonText is for strings and finite numbers, which always encode.
func jsonText(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Write writes the checkpoint as a safetensors file with a checksum.
func (c *Checkpoint) Write(w io.Writer) error {
	run, err := json.Marshal(c.Run)
	if err != nil {
		return err
	}
	file := c.File()
	file.Metadata[keyRun] = string(run)
	file.Metadata[keyBuffers] = jsonText(slices.Sorted(maps.Keys(c.Optimizer)))
	for key, tensor := range c.Live {
		file.Tensors[livePrefix+"."+key] = tensor
	}
	for name, buffer := range c.Optimizer {
		for key, tensor := range buffer {
			file.Tensors[name+"."+key] = tensor
		}
	}
	return file.WriteSealed(w)
}

// Finite reports whether no value is NaN or infinite. Weights that are not are neither saved nor used.
func Finite(values []float32) bool {
	const exponent = 0x7f800000
	return !slices.ContainsFunc(values, func(v float32) bool { return math.Float32bits(v)&exponent == exponent })
}
