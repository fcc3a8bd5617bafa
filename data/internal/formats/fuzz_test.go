package formats

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"goyolox/data/internal/labels"
	"goyolox/internal/sys/textfile"
	"goyolox/internal/vision/filetree"
	"goyolox/internal/vision/sample"
)

// wantSound fails unless every object is finite and of a known class: later stages index and multiply without looking.
func wantSound(t *testing.T, classes int, images ...labels.Image) {
	t.Helper()
	for _, im := range images {
		for _, o := range im.Objects {
			if sum := o.X + o.Y + o.W + o.H + o.Area; math.IsNaN(sum) || math.IsInf(sum, 0) || o.Class < 0 || int(o.Class) >= classes {
				t.Errorf("%+v, with %d classes", o, classes)
			}
		}
	}
}

func decoded(text string) io.Reader { return textfile.NewReader(strings.NewReader(text)) }

func FuzzCOCO(f *testing.F) {
	f.Add(`{"images":[{"id":1,"file_name":"a\\b.jpg","width":"3","height":4}],"categories":[{"id":"x","name":"a","supercategory":"b"},{"id":0,"name":"b"}],
"annotations":[{"id":1,"image_id":1,"category_id":"x","bbox":[1,2,3,4e1],"iscrowd":0,"area":2},{"image_id":"1","category_id":"x","segmentation":[[1,2,3,4]]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		set, err := new(Reader).coco(t.Context(), "f", func() (io.ReadCloser, error) {
			return io.NopCloser(decoded(text)), nil
		})
		if err != nil {
			return
		}
		wantSound(t, len(set.Classes), set.Images...)
		for _, im := range set.Images {
			if !json.Valid([]byte(im.ID)) {
				t.Errorf("the id %s is not JSON", im.ID)
			}
		}
	})
}

func FuzzYOLO(f *testing.F) {
	f.Add("0 0.5 0.5 0.1 0.1\r\ncat;0,1;0,1;0,2;0,2;0,3;0,1 # x")
	parser := newYOLOParser(Names{File: "names", Classes: []sample.Class{{Name: "cat", ID: "0"}}})
	f.Fuzz(func(t *testing.T, text string) {
		wantSound(t, 1, labels.Image{Objects: parser.parse("f", text, new(labels.Problems))})
	})
}

func FuzzYAML(f *testing.F) {
	f.Add("path: x\ntrain: &a [a, b]\nval: *a\nnc: 2\nnames: {0: a, 3: b}")
	f.Add("names:\n- a\n- [b]")
	f.Fuzz(func(t *testing.T, text string) {
		config, err := parseYAML("f", text)
		seen := map[sample.ID]bool{}
		for _, c := range config.Names.Classes {
			if err == nil && seen[c.ID] {
				t.Errorf("class %s is there twice", c.ID)
			}
			seen[c.ID] = true
		}
	})
}

func FuzzVOC(f *testing.F) {
	f.Add(`<?xml version="1.0" encoding="gbk"?><annotation><size><width>1</width></size><object><name>a&amp;</name><difficult>1</difficult>
<bndbox><xmin>1</xmin><ymin>2,5</ymin><xmax>0</xmax><ymax>4</ymax></bndbox></object></annotation>`)
	f.Fuzz(func(t *testing.T, text string) {
		if v, err := parseVOC("f", decoded(text), new(labels.Problems)); err == nil && v != nil {
			if wantSound(t, 1, v.image); len(v.classes) != len(v.image.Objects) {
				t.Errorf("%d names for %d objects", len(v.classes), len(v.image.Objects))
			}
		}
	})
}

func FuzzCVAT(f *testing.F) {
	f.Add(`<annotations><meta><job><labels><label><name>a</name></label></labels></job></meta><image id="1" name="a" subset="val">
<box label="b" xtl="1" ytl="2" xbr="3" ybr="4" rotation="9"/><polygon label="a" points="1,2;3,4"/><points/></image></annotations>`)
	f.Fuzz(func(t *testing.T, text string) {
		sets, _ := new(Reader).cvat(t.Context(), "f", decoded(text))
		for _, set := range sets {
			wantSound(t, len(set.Classes), set.Images...)
		}
	})
}

func FuzzCreateML(f *testing.F) {
	f.Add(`[{"image":"a.jpg","annotations":[{"label":"a","coordinates":{"x":1,"y":2,"width":3,"height":4}}]}]`)
	f.Fuzz(func(t *testing.T, text string) {
		if images, err := parseCreateML(decoded(text)); err == nil {
			set := namedSet("f", images)
			wantSound(t, len(set.Classes), set.Images...)
		}
	})
}

func FuzzKerasLine(f *testing.F) {
	f.Add(`"my v1.2/a.jpg" 1,2,3,4,0 5.5,6,7,8,1`)
	f.Fuzz(func(t *testing.T, text string) {
		if im, err := (yoloParser{}).kerasLine(text); err == nil {
			wantSound(t, MaxUnnamedClasses, im)
		}
	})
}

func FuzzLabelMe(f *testing.F) {
	f.Add(`{"shapes":[{"label":"a","points":[[1,2],[3,4]],"group_id":1},{"label":"a","points":[[0,2],[3,"9"]],"group_id":1},
{"label":"b","shape_type":"circle","points":[[1,2],[3,4]]}],"imagePath":"a.jpg","imageWidth":3}`)
	f.Fuzz(func(t *testing.T, text string) {
		if v, err := parseLabelMe("f", decoded(text), new(labels.Problems)); err == nil && v != nil {
			set := namedSet("f", []*namedImage{v})
			wantSound(t, len(set.Classes), set.Images...)
		}
	})
}

func FuzzCSV(f *testing.F) {
	f.Add("title\nImage;x;y;w;h;Label;split\na.jpg;1,5;2;3;4;cat;val\nb.jpg;;;;;")
	f.Add("a.jpg,1,2,3,4,0\nb.jpg,,,,,\n")
	f.Add("image_id,bbox\na,\"[1, 2, 3, 4]\"")
	f.Fuzz(func(t *testing.T, text string) {
		sets, _ := new(Reader).csv(t.Context(), "f", text)
		for _, set := range sets {
			wantSound(t, len(set.Classes), set.Images...)
		}
	})
}

// fuzzSubsets fuzzes a reader of a file that labels many images. Its file lies in an empty folder.
func fuzzSubsets(f *testing.F, parse func(r *Reader, ctx context.Context, file string, text io.Reader) ([]Subset, error)) {
	reader := Reader{Disk: new(filetree.Disk)}
	file := filepath.Join(f.TempDir(), "a", "b", "f")
	f.Fuzz(func(t *testing.T, text string) {
		subsets, _ := parse(reader.Scratch(), t.Context(), file, decoded(text))
		for _, set := range subsets {
			wantSound(t, len(set.Classes), set.Images...)
		}
	})
}

func FuzzLabelStudioJSON(f *testing.F) {
	f.Add(`[{"data":{"image":"a.jpg"},"annotations":[{"result":[{"id":"a","original_width":3,"original_height":4,
"value":{"x":1,"y":2,"width":3,"height":4,"rotation":9,"rectanglelabels":["a"]}},{"value":{"points":[[1,2],[3,4]]}}]}]},
{"image":"b.jpg","annotation_id":1,"label":[{"x":1,"y":2,"radiusX":3,"radiusY":4,"labels":["b"]}]}]`)
	fuzzSubsets(f, (*Reader).labelStudioJSON)
}

func FuzzLabelStudioCSV(f *testing.F) {
	f.Add("annotation_id,image,label\n" + `1,a.jpg,"[{""x"":1,""y"":2,""width"":3,""height"":4,""rectanglelabels"":[""a""]}]"`)
	fuzzSubsets(f, func(r *Reader, _ context.Context, file string, text io.Reader) ([]Subset, error) {
		content, _ := io.ReadAll(text)
		return r.labelStudioCSV(file, string(content))
	})
}

func FuzzNDJSON(f *testing.F) {
	f.Add(`{"type":"dataset","task":"pose","path":".","class_names":{"0":"a","2":"b"}}
{"type":"image","file":"a.jpg","split":"val","annotations":{"pose":[[2,0.5,0.5,0.1,0.1,0.5,0.5,2]]}}`)
	fuzzSubsets(f, (*Reader).ndjson)
}

func FuzzHuggingFace(f *testing.F) {
	f.Add(`{"file_name":"a.jpg","objects":{"bbox":[[1,2,3,4]],"categories":[1],"iscrowd":[0]}}
{"file_name":"b.jpg","objects":[{"bbox":[1,2,3,4],"label":0}]}`)
	fuzzSubsets(f, (*Reader).huggingFace)
}

func FuzzOpenImagesNames(f *testing.F) {
	f.Add("LabelName,DisplayName\n/m/01,Bat\nBat,/M/02\n/m/03,")
	f.Fuzz(func(t *testing.T, text string) {
		for code := range namesByCode(text) {
			if !isOpenImagesCode(code) || code != strings.ToLower(code) {
				t.Errorf("%q is not a code in lower case", code)
			}
		}
	})
}

func FuzzMOT(f *testing.F) {
	f.Add("1,1,1,2,3,4,1,1,0.5\n2,1,1,2,3,4,0,7,1\n3,1,1,2,3,4,1,-1,-1,-1")
	fuzzSubsets(f, func(r *Reader, _ context.Context, file string, text io.Reader) ([]Subset, error) {
		content, _ := io.ReadAll(text)
		return r.mot(file, string(content))
	})
}

func FuzzTextForEachImage(f *testing.F) {
	f.Add("1,2,3,4,1,4,0,0\n1,2,3,4,0,0,0,0,\n1,2,3,4,0,11,0,0")
	f.Add("Car 0 0 0 1 2 3 4 0 0 0 0 0 0 0 0.5\nDontCare 0 0 0 1 2 3 4 0 0 0 0 0 0 0")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []parser{parseVisDrone, parsePixelText} {
			if v, err := parse("f", decoded(text), new(labels.Problems)); err == nil && v != nil {
				set := namedSet("f", []*namedImage{v})
				wantSound(t, len(set.Classes), set.Images...)
			}
		}
	})
}
