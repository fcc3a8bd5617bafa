// Package report renders a run as one HTML file that needs no script, server or other file.
package report

import (
	"bufio"
	"bytes"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"image"
	"image/jpeg"
	"io"
	"os"
	"sync"
	"time"

	"goyolox/internal/cocoeval"
	"goyolox/internal/sample"
)

// Run is what a report shows. The sections of fields that are empty are left out.
type Run struct {
	Title    string
	Settings []Setting
	Rows     []Row
	Eval     *cocoeval.Result // the latest
	Samples  []image.Image    // augmented, with their boxes drawn
	Pairs    []Pair
	Time     Time
	Sizes    []SizeTime
	Advice   []string
}

// Setting is one resolved flag.
type Setting struct{ Name, Value string }

// Row is a line of metrics.jsonl: a logged step if it has TotalLoss, and an evaluation if it has AP.
type Row struct {
	Step      int      `json:"step"`
	Epoch     int      `json:"epoch"`
	TotalLoss *float64 `json:"total_loss"`
	IoULoss   float64  `json:"iou_loss"`
	ConfLoss  float64  `json:"conf_loss"`
	ClsLoss   float64  `json:"cls_loss"`
	L1Loss    float64  `json:"l1_loss"`
	LR        float64  `json:"lr"`
	AP        *float64 `json:"ap"`
	AP50      *float64 `json:"ap50"`
}

// Pair is one validation image, drawn with its labels and with the model's detections.
type Pair struct {
	Name             string
	Truth, Predicted image.Image
}

// Time is where a run's time went, in total.
type Time struct{ DataWait, Compute, Communication, Evaluation time.Duration }

// SizeTime is the compute time of a step at one input size.
type SizeTime struct {
	Size    sample.Size
	Steps   int
	Compute time.Duration
}

// ReadRows reads metrics.jsonl. It passes over lines that it cannot read, such as one that a crash cut short.
func ReadRows(path string) ([]Row, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var rows []Row
	for line := range bytes.Lines(content) {
		var row Row
		if json.Unmarshal(line, &row) == nil {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	styleSheet string
)

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("report").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(styleSheet) },
		"figure":  cocoeval.Figure,
		"percent": func(share float64) string { return fmt.Sprintf("%.1f", 100*max(share, 0)) },
		"dataURL": dataURL,
		"spark":   sparkline,
	}).Parse(pageSource))
})

// Write renders run.
func Write(w io.Writer, run Run) error {
	out := bufio.NewWriter(w)
	if err := pageTemplate().Execute(out, newPage(run)); err != nil {
		return fmt.Errorf("render the report: %w", err)
	}
	return out.Flush()
}

func dataURL(picture image.Image) (template.URL, error) {
	var encoded bytes.Buffer
	err := jpeg.Encode(&encoded, picture, &jpeg.Options{Quality: 85})
	return template.URL("data:image/jpeg;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes())), err
}
