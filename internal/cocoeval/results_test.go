package cocoeval

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"goyolox/internal/sample"
	"goyolox/internal/usage"
)

var oddIDs = &sample.Truth{
	Classes: []sample.Class{{ID: "17"}, {ID: `"猫"`}},
	Images:  []sample.TruthImage{{ID: "7"}, {ID: `"007"`}, {ID: `"7"`}, {ID: "9007199254740992"}, {ID: "9007199254740993"}, {ID: `"a\"b"`}},
}

func readText(t *testing.T, text string) ([]sample.Detection, error) {
	path := filepath.Join(t.TempDir(), "results.json")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return ReadDetections(path, oddIDs)
}

func TestResultsRoundTrip(t *testing.T) {
	var dets []sample.Detection
	for i := range int32(len(oddIDs.Images)) {
		dets = append(dets, sample.Detection{X: -1.0 / 3, Y: 1e-9, W: 1e21, H: float64(i), Score: float64(float32(0.1)), Image: i, Class: i % 2})
	}
	for _, want := range [][]sample.Detection{nil, dets} {
		var b bytes.Buffer
		if err := WriteDetections(&b, oddIDs, want); err != nil {
			t.Fatal(err)
		}
		if got, err := readText(t, b.String()); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s came back as %v, %v", &b, got, err)
		}
	}
	if err := WriteDetections(new(bytes.Buffer), oddIDs, []sample.Detection{{W: math.NaN()}}); err == nil {
		t.Error("NaN was written as JSON")
	}
}

func TestResultsInOtherSpellings(t *testing.T) {
	got, err := readText(t, "\ufeff [\r\n"+`{"score": 5E-1, "bbox": [1, 2, 3, 4], "category_id": 17.0, "image_id": 7.0},
		{"image_id": "007", "segmentation": [], "category_id": "\u732b", "bbox": [1, 2, 3, 4], "score": 1},
		{"image_id": "7", "category_id": 99, "bbox": [1, 2, 3, 4], "score": 0} ] `)
	want := []sample.Detection{
		{X: 1, Y: 2, W: 3, H: 4, Score: 0.5},
		{X: 1, Y: 2, W: 3, H: 4, Score: 1, Image: 1, Class: 1},
		{X: 1, Y: 2, W: 3, H: 4, Image: 2, Class: -1},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	if w := Evaluate(oddIDs, got, Options{}).Warnings(); len(w) != 1 || !strings.HasPrefix(w[0], "1 of 3 detections") {
		t.Errorf("warnings: %q", w)
	}
}

const plain = `{"image_id":7,"category_id":17,"bbox":[1,2.5,3e1,-4],"score":0.5}`

func TestBadResults(t *testing.T) {
	changed := func(from, to string) string { return "[" + strings.Replace(plain, from, to, 1) + "]" }
	for text, reason := range map[string]string{
		"":                             "empty",
		`{"annotations":[]}`:           "not a JSON list",
		"[" + plain[:30]:               "cut short",
		"[" + plain:                    "end of the list",
		"[" + plain + ",\n]":           "line 2, detection 2",
		"[" + plain + "][]":            "text follows",
		"[[7,1,2,3,4,0.5,17]]":         "unexpected array",
		changed(":7", ":8"):            "image_id 8",
		changed(":17", ":0"):           "category_id",
		changed(",-4", ""):             "four numbers",
		changed("-4", "null"):          "four numbers",
		changed("0.5", "NaN"):          "not valid JSON",
		changed("0.5", "1e999"):        "score",
		changed("0.5", `"0.5"`):        "unexpected string in score",
		changed("score", "confidence"): "score is missing",
	} {
		if _, err := readText(t, text); !usage.Is(err) || !strings.Contains(err.Error(), "results.json") || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want %q", text, err, reason)
		}
	}
}

func FuzzScannerAgreesWithEncodingJSON(f *testing.F) {
	f.Add([]byte(plain))
	f.Add([]byte(`{ "score" : 1E+2 , "image_id" : "a" , "bbox" : [ 0 , -0.0 , 1 , 1 ] , "category_id" : "b" }`))
	f.Fuzz(func(t *testing.T, text []byte) {
		s := scanner{text: text}
		if got, ok := s.plainRecord(); ok {
			if want, length, err := decodeRecord(text); err != nil || length != s.at || !reflect.DeepEqual(got, want) {
				t.Errorf("the scanner read %v, and encoding/json %v, %v", got, want, err)
			}
		}
	})
}
