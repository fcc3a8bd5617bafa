package data

import (
	"math"
	"path"
	"testing"

	"goyolox/internal/sample"
	"goyolox/internal/testenv"
)

func mustOpen(t *testing.T, config Config) *Dataset {
	t.Helper()
	d, err := Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func truthOf(t *testing.T, d *Dataset, split string) (sample.Source, *sample.Truth) {
	t.Helper()
	source, err := d.Split(split)
	if err != nil {
		t.Fatal(err)
	}
	truth, err := source.Truth(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return source, truth
}

func TestExportsOfOneTaskGiveTheSameBoxes(t *testing.T) {
	type labelled struct {
		class string
		sample.Object
	}
	boxes := func(config Config) map[string][]labelled {
		source, truth := truthOf(t, mustOpen(t, config), "train")
		byImage := map[string][]labelled{}
		for i, im := range truth.Images {
			for _, o := range im.Objects {
				name := path.Base(source.Name(i))
				byImage[name] = append(byImage[name], labelled{truth.Classes[o.Class].Name, o})
			}
		}
		return byImage
	}
	shared := testenv.Shared(t, "data")
	for _, pair := range [][2]Config{
		{{Data: shared + "/wild/cvat/coco"}, {Data: shared + "/wild/cvat/yolo"}},
		{{Data: shared + "/wild/cvat/coco"}, {Data: shared + "/wild/cvat/xml"}},
		{{Data: shared + "/bccd/coco"}, {Data: shared + "/bccd"}},
	} {
		want, got := boxes(pair[0]), boxes(pair[1])
		if len(got) != len(want) || len(want) < 100 {
			t.Fatalf("%s has %d images, want %d", pair[1].Data, len(got), len(want))
		}
		for name, objects := range want {
			if len(got[name]) != len(objects) {
				t.Fatalf("%s: %s has %d boxes, want %d", pair[1].Data, name, len(got[name]), len(objects))
			}
			for i, w := range objects {
				g := got[name][i]
				if g.class != w.class || max(math.Abs(g.X-w.X), math.Abs(g.Y-w.Y), math.Abs(g.W-w.W), math.Abs(g.H-w.H)) > 0.01 {
					t.Errorf("%s: %s has %v, want %v", pair[1].Data, name, g, w)
				}
			}
		}
	}
}
