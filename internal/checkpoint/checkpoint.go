// Package checkpoint is the format of a run's saved state. docs/formats.md describes it.
package checkpoint

import (
	"encoding/json"
	"io"
	"maps"
	"strconv"
	"strings"

	"goyolox/internal/sample"
	"goyolox/internal/usage"
	"goyolox/internal/weights"
)

// Version is the format that this program writes, and the newest that it reads.
const Version = 1

const (
	keyFormat  = "goyolox.format"
	keyClasses = "goyolox.classes"
	keySize    = "goyolox.size"
	keyRun     = "goyolox.run"

	livePrefix     = "live."
	momentumPrefix = "momentum."
)

// Tensors are named with upstream's keys.
type Tensors = map[string]weights.Tensor

// Weights is a model to evaluate, from a checkpoint or from any upstream-keyed file.
type Weights struct {
	Path    string
	Tensors Tensors
	Classes []string    // nil if the file does not say
	Size    sample.Size // that it was trained at; zero if the file does not say
}

// Checkpoint is all that a run needs to go on. Its Weights are the EMA.
type Checkpoint struct {
	Weights
	Live, Momentum Tensors
	Run            Run
}

// Run is the state of a run besides its tensors.
type Run struct {
	Step         int     `json:"step"` // steps taken, the skipped ones included
	Updates      int     `json:"updates"`
	SkippedInRow int     `json:"skipped_in_row"`
	GoodInRow    int     `json:"good_in_row"`
	LossScale    float32 `json:"loss_scale"`

	Latest *Score `json:"latest"` // evaluation; nil before the first
	Best   *Score `json:"best"`

	Ranks    int               `json:"ranks"`
	Datasets map[string]string `json:"datasets"` // a description and fingerprint of each split
	Settings map[string]string `json:"settings"` // by long flag
}

// Score is the outcome of an evaluation.
type Score struct {
	Step int     `json:"step"`
	AP   float64 `json:"ap"`
	AP50 float64 `json:"ap50"`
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
	if text, ok := file.Metadata[keyFormat]; ok {
		if version, err := strconv.Atoi(text); err != nil || version < 1 || version > Version {
			return nil, usage.Errorf("%s has format version %s, and this goyolox reads up to %d; use a newer release", path, text, Version)
		}
	}
	c := &Checkpoint{Weights: Weights{Path: path, Tensors: Tensors{}}, Live: Tensors{}, Momentum: Tensors{}}
	var size [2]int
	for key, into := range map[string]any{keyClasses: &c.Classes, keySize: &size, keyRun: &c.Run} {
		if text, ok := file.Metadata[key]; ok {
			if err := json.Unmarshal([]byte(text), into); err != nil {
				return nil, usage.Errorf("%s: the metadata %s is damaged: %w", path, key, err)
			}
		}
	}
	c.Size = sample.Size{Height: size[0], Width: size[1]}
	for name, tensor := range file.Tensors {
		if key, ok := strings.CutPrefix(name, livePrefix); ok {
			c.Live[key] = tensor
		} else if key, ok := strings.CutPrefix(name, momentumPrefix); ok {
			c.Momentum[key] = tensor
		} else {
			c.Tensors[name] = tensor
		}
	}
	return c, nil
}

// File returns the weights under upstream's keys and no others, with what is known of them as metadata.
func (w *Weights) File() *weights.File {
	metadata := map[string]string{keyFormat: strconv.Itoa(Version)}
	if w.Classes != nil {
		names, _ := json.Marshal(w.Classes) // strings and integers always encode
		metadata[keyClasses] = string(names)
	}
	if w.Size != (sample.Size{}) {
		size, _ := json.Marshal([2]int{w.Size.Height, w.Size.Width})
		metadata[keySize] = string(size)
	}
	return &weights.File{Tensors: maps.Clone(w.Tensors), Metadata: metadata}
}

// Write writes the checkpoint as a sealed safetensors file.
func (c *Checkpoint) Write(w io.Writer) error {
	run, err := json.Marshal(c.Run)
	if err != nil {
		return err
	}
	file := c.File()
	file.Metadata[keyRun] = string(run)
	for prefix, tensors := range map[string]Tensors{livePrefix: c.Live, momentumPrefix: c.Momentum} {
		for key, tensor := range tensors {
			file.Tensors[prefix+key] = tensor
		}
	}
	return file.WriteSealed(w)
}
