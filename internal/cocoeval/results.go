package cocoeval

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"goyolox/internal/sample"
	"goyolox/internal/usage"
)

const resultsForm = `a COCO results file is a list of {"image_id", "category_id", "bbox": [x, y, width, height], "score"}`

// ReadDetections reads a COCO results file. As in pycocotools, an image that truth lacks is an error,
// and a category that it lacks is not scored: such a detection gets class -1.
func ReadDetections(path string, truth *sample.Truth) ([]sample.Detection, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, usage.Errorf("cannot read the detections: %w", err)
	}
	dets, err := parseDetections(content, truth)
	if err != nil {
		return nil, usage.Errorf("%s: %w", path, err)
	}
	return dets, nil
}

func parseDetections(content []byte, truth *sample.Truth) ([]sample.Detection, error) {
	images := newIDIndex(len(truth.Images), func(i int) sample.ID { return truth.Images[i].ID })
	classes := newIDIndex(len(truth.Classes), func(i int) sample.ID { return truth.Classes[i].ID })

	if bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return nil, errors.New("the file is in UTF-16; save it as UTF-8")
	}
	s := scanner{text: bytes.TrimPrefix(content, []byte("\ufeff"))}
	if s.skipSpace(); s.at == len(s.text) {
		return nil, errors.New("the file is empty; " + resultsForm)
	}
	if !s.accept('[') {
		return nil, fmt.Errorf("not a JSON list: it starts with %.20q; %s", s.text[s.at:], resultsForm)
	}
	dets := make([]sample.Detection, 0, bytes.Count(s.text, []byte(`"bbox"`)))
	anyKnownClass := false
	for !s.accept(']') {
		if len(dets) > 0 && !s.accept(',') {
			return nil, fmt.Errorf("line %d: expected a comma or the end of the list after detection %d", s.line(), len(dets))
		}
		r, err := s.record()
		if err != nil {
			return nil, fmt.Errorf("line %d, detection %d: %w", s.line(), len(dets)+1, err)
		}
		image, class := images.find(r.image), classes.find(r.category)
		if image < 0 {
			return nil, fmt.Errorf("detection %d has image_id %.80s, which the dataset lacks%s; check --data and --split",
				len(dets)+1, r.image, example(truth))
		}
		anyKnownClass = anyKnownClass || class >= 0
		dets = append(dets, sample.Detection{X: r.box[0], Y: r.box[1], W: r.box[2], H: r.box[3], Score: r.score, Image: image, Class: class})
	}
	if s.skipSpace(); s.at < len(s.text) {
		return nil, fmt.Errorf("line %d: text follows the end of the list", s.line())
	}
	if len(dets) > 0 && !anyKnownClass {
		return nil, errors.New("no detection has a category_id of the dataset; check that both number their classes alike")
	}
	return dets, nil
}

func example(truth *sample.Truth) string {
	if len(truth.Images) == 0 {
		return ""
	}
	return fmt.Sprintf(" (its first id is %s)", truth.Images[0].ID)
}

// decodeRecord reads any detection that JSON allows from the start of text, and says what is wrong with any other.
func decodeRecord(text []byte) (r record, length int, err error) {
	var fields struct {
		Image    json.RawMessage `json:"image_id"`
		Category json.RawMessage `json:"category_id"`
		Box      []*float64      `json:"bbox"`
		Score    *float64        `json:"score"`
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	err = decoder.Decode(&fields)
	switch typeErr := new(json.UnmarshalTypeError); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return r, 0, errors.New("the file is cut short")
	case errors.As(err, &typeErr):
		return r, 0, fmt.Errorf("unexpected %s in %s; %s", typeErr.Value, cmp.Or(typeErr.Field, "the list"), resultsForm)
	case err != nil:
		return r, 0, fmt.Errorf("not valid JSON: %w", err)
	case fields.Image == nil:
		return r, 0, errors.New("image_id is missing; " + resultsForm)
	case fields.Category == nil:
		return r, 0, errors.New("category_id is missing; " + resultsForm)
	case fields.Score == nil:
		return r, 0, errors.New("score is missing; " + resultsForm)
	case len(fields.Box) != len(r.box) || slices.Contains(fields.Box, nil):
		return r, 0, errors.New("bbox is not four numbers; " + resultsForm)
	}
	r = record{image: fields.Image, category: fields.Category, score: *fields.Score}
	for i, v := range fields.Box {
		r.box[i] = *v
	}
	return r, int(decoder.InputOffset()), nil
}

// WriteDetections writes a COCO results file with truth's own ids, from which ReadDetections gets the same numbers back.
// It leaves out detections of class -1.
func WriteDetections(w io.Writer, truth *sample.Truth, dets []sample.Detection) error {
	out := bufio.NewWriter(w)
	line, before := []byte(nil), "\n"
	_ = out.WriteByte('[') // a bufio.Writer keeps its first error for Flush
	for _, d := range dets {
		if d.Class < 0 {
			continue
		}
		image := truth.Images[d.Image].ID
		line = fmt.Appendf(line[:0], `%s{"image_id":%s,"category_id":%s,"bbox":[`, before, image, truth.Classes[d.Class].ID)
		for i, v := range [...]float64{d.X, d.Y, d.W, d.H, d.Score} {
			if math.IsNaN(v) || math.IsInf(v, 0) {
				return fmt.Errorf("a detection in image %s is not finite", image)
			}
			line = append(strconv.AppendFloat(line, v, 'g', -1, 64), [...]string{",", ",", ",", `],"score":`, "}"}[i]...)
		}
		_, _ = out.Write(line)
		before = ",\n"
	}
	_, _ = out.WriteString("\n]\n")
	return out.Flush()
}
