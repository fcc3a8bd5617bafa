package data

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"goyolox/internal/vision/sample"
)

// drawn is a box in a 100x50 picture, of the class pedestrian (0) or people (1).
type drawn struct{ class, x, y, w, h int }

var drawnClasses = []string{"pedestrian", "people"}

func jsonOf(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

type object = map[string]any

func labelStudioShape(b drawn) object {
	return object{"x": b.x, "y": 2 * b.y, "width": b.w, "height": 2 * b.h, "rotation": 0, "rectanglelabels": []string{drawnClasses[b.class]}}
}

func labelStudioFlat(boxes []drawn) []object {
	shapes := []object{}
	for _, b := range boxes {
		shape := labelStudioShape(b)
		shape["original_width"], shape["original_height"] = 100, 50
		shapes = append(shapes, shape)
	}
	return shapes
}

// exporters each write the boxes of the frames 1.jpg, 2.jpg, ... into files, and return the folder of the images.
var exporters = map[string]func(files tree, frames [][]drawn) (imageDir string){
	"visdrone": func(files tree, frames [][]drawn) string {
		for i, boxes := range frames {
			text := ""
			for _, b := range boxes {
				text += fmt.Sprintf("%d,%d,%d,%d,1,%d,0,0,\r\n", b.x, b.y, b.w, b.h, b.class+1)
			}
			files[fmt.Sprintf("annotations/%d.txt", i+1)] = text
		}
		return "images/"
	},
	"text KITTI": func(files tree, frames [][]drawn) string {
		for i, boxes := range frames {
			text := ""
			for _, b := range boxes {
				text += fmt.Sprintf("%s 0 0 -1 %d %d %d %d -1 -1 -1 -1 -1 -1 -1 1.0\n", drawnClasses[b.class], b.x, b.y, b.x+b.w, b.y+b.h)
			}
			files[fmt.Sprintf("label_2/%d.txt", i+1)] = text
		}
		return "image_2/"
	},
	"mot": func(files tree, frames [][]drawn) string {
		files["seq/gt/labels.txt"] = strings.Join(drawnClasses, "\n")
		for i, boxes := range frames {
			for _, b := range boxes {
				files["seq/gt/gt.txt"] += fmt.Sprintf("%d,7,%d,%d,%d,%d,1,%d,1.0\n", i+1, b.x, b.y, b.w, b.h, b.class+1)
			}
		}
		return "seq/img1/"
	},
	"ndjson": func(files tree, frames [][]drawn) string {
		files["set.ndjson"] = `{"type": "dataset", "task": "detect", "path": "here", "class_names": {"1": "people", "0": "pedestrian"}}` + "\n"
		for i, boxes := range frames {
			var rows [][]float64
			for _, b := range boxes {
				x, y, w, h := float64(b.x)/100, float64(b.y)/50, float64(b.w)/100, float64(b.h)/50
				rows = append(rows, []float64{float64(b.class), x + w/2, y + h/2, w, h})
			}
			line := object{"type": "image", "file": fmt.Sprint(i+1, ".jpg"), "split": "train", "annotations": object{"boxes": rows}}
			files["set.ndjson"] += jsonOf(line) + "\n"
		}
		return "here/images/train/"
	},
	"huggingface with a card": func(files tree, frames [][]drawn) string {
		files["README.md"] = "---\ndataset_info:\n  features:\n  - name: objects\n    sequence:\n    - name: category\n      dtype:\n" +
			"        class_label:\n          names:\n            '0': pedestrian\n            '1': people\n---\n# A card"
		for i, boxes := range frames {
			bbox, category := [][]int{}, []int{}
			for _, b := range boxes {
				bbox, category = append(bbox, []int{b.x, b.y, b.w, b.h}), append(category, b.class)
			}
			line := object{"file_name": fmt.Sprint(i+1, ".jpg"), "objects": object{"bbox": bbox, "category": category}}
			files["train/metadata.jsonl"] += jsonOf(line) + "\n"
		}
		return "train/"
	},
	"huggingface with a list of objects": func(files tree, frames [][]drawn) string {
		for i, boxes := range frames {
			objects := []object{}
			for _, b := range boxes {
				objects = append(objects, object{"bbox": []int{b.x, b.y, b.w, b.h}, "category_id": 9, "label": drawnClasses[b.class]})
			}
			files["metadata.jsonl"] += jsonOf(object{"file_name": fmt.Sprint("photos/", i+1, ".jpg"), "objects": objects}) + "\n"
		}
		return "photos/"
	},
	"csv of Open Images": func(files tree, frames [][]drawn) string {
		files["metadata/classes.csv"] = "/m/00,pedestrian\n/m/01,people\n"
		text := "ImageID,LabelName,XMin,XMax,YMin,YMax\n"
		for i, boxes := range frames {
			for _, b := range boxes {
				x, y, w, h := float64(b.x)/100, float64(b.y)/50, float64(b.w)/100, float64(b.h)/50
				text += fmt.Sprintf("%d,/m/0%d,%g,%g,%g,%g\n", i+1, b.class, x, x+w, y, y+h)
			}
			if len(boxes) == 0 {
				text += fmt.Sprintln(i + 1)
			}
		}
		files["labels/detections.csv"] = text
		return "data/"
	},
	"labelstudio JSON": func(files tree, frames [][]drawn) string {
		var tasks []object
		for i, boxes := range frames {
			results := []object{}
			for j, b := range boxes {
				results = append(results, object{"id": j, "original_width": 100, "original_height": 50, "value": labelStudioShape(b)})
			}
			data := object{"photo": fmt.Sprintf("/data/upload/3/0badf00d-%d.jpg", i+1)}
			tasks = append(tasks, object{"data": data, "annotations": []object{{"result": results}}})
		}
		files["project-3.json"] = jsonOf(tasks)
		return "images/"
	},
	"labelstudio JSON-MIN": func(files tree, frames [][]drawn) string {
		var tasks []object
		for i, boxes := range frames {
			image := fmt.Sprintf("s3://bucket/photos/%d.jpg", i+1)
			tasks = append(tasks, object{"image": image, "id": i, "annotation_id": i, "box": labelStudioFlat(boxes)})
		}
		files["project-3.json"] = jsonOf(tasks)
		return "photos/"
	},
	"labelstudio CSV": func(files tree, frames [][]drawn) string {
		files["project-3.csv"] = "annotation_id,id,image,label\n"
		for i, boxes := range frames {
			cell := strings.ReplaceAll(jsonOf(labelStudioFlat(boxes)), `"`, `""`)
			files["project-3.csv"] += fmt.Sprintf("%d,%d,/data/local-files/?d=my%%20photos/%d.jpg,\"%s\"\n", i, i, i+1, cell)
		}
		return "my photos/"
	},
}

func TestRandomBoxesComeBackFromEveryExport(t *testing.T) {
	for name, export := range exporters {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5) {
				random := rand.New(rand.NewPCG(seed, 1))
				frames := make([][]drawn, 1+random.IntN(4))
				for i := range frames {
					for range max(random.IntN(4), 1-i) { // the first has a box, and others may be background
						x, y := random.IntN(90), random.IntN(40)
						frames[i] = append(frames[i], drawn{random.IntN(2), x, y, 2 + random.IntN(99-x), 2 + random.IntN(49-y)})
					}
				}
				files := tree{}
				imageDir, want := export(files, frames), "train:"
				for i, boxes := range frames {
					image := fmt.Sprint(imageDir, i+1, ".jpg")
					files[image], want = "", want+" "+image
					for _, b := range boxes {
						want += fmt.Sprintf(" %s %d %d %d %d", drawnClasses[b.class], b.x, b.y, b.x+b.w, b.y+b.h)
					}
				}
				root := files.write(t)
				d := mustOpen(t, Config{Data: root})
				if got := loaded(t, d, root); got != want || !strings.HasPrefix(name, d.Format()) {
					t.Errorf("seed %d: %s gives\n%s, want\n%s", seed, d.Format(), got, want)
				}
			}
		})
	}
}

func TestLabelStudioShapesAndAnnotations(t *testing.T) {
	const size = `"original_width": 100, "original_height": 50, `
	const upright = `{` + size + `"value": {"x": 10, "y": 40, "width": 20, "height": 40, "rectanglelabels": ["cat"]}}`
	const wrong = `{` + size + `"value": {"x": 1, "y": 1, "width": 9, "height": 9, "rectanglelabels": ["cat"]}}`
	for name, annotations := range map[string]string{
		"turned about its corner": `{"result": [{` + size + `"value": {"x": 30, "y": 40, "width": 20, "height": 40, "rotation": 90,
			"rectanglelabels": ["cat"]}}]}`,
		"ellipse": `{"result": [{` + size + `"value": {"x": 20, "y": 60, "radiusX": 10, "radiusY": 20, "rotation": 30, "ellipselabels": ["cat"]}}]}`,
		"polygon": `{"result": [{` + size + `"value": {"points": [[10, 40], [30, 50], [20, 80]], "polygonlabels": ["cat"]}}]}`,
		"shape and class apart": `{"result": [{"id": "r", ` + size + `"value": {"x": 10, "y": 40, "width": 20, "height": 40}},
			{"id": "r", "value": {"x": 10, "y": 40, "width": 20, "height": 40, "labels": ["cat"]}}, {"id": "c", "value": {"choices": ["day"]}}]}`,
		"the last":     `{"created_at": "2025", "result": [` + upright + `]}, {"created_at": "2024", "result": [` + wrong + `]}`,
		"ground truth": `{"ground_truth": true, "result": [` + upright + `]}, {"created_at": "2025", "result": [` + wrong + `]}`,
		"cancelled":    `{"result": [` + upright + `]}, {"was_cancelled": true, "result": []}`,
	} {
		root := tree{"a.jpg": "", "b.jpg": "", "export.json": `[{"data": {"image": "b.jpg"}, "annotations": []},
			{"data": {"image": "https://example.com/a.jpg?sig=1"}, "predictions": [{"result": [` + wrong + `]}],
			"annotations": [` + annotations + `]}]`}.write(t)
		if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: a.jpg"+catBox {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestIgnoredRegionsAreScoredAsCrowdsOfEveryClassAndNotTrainedOn(t *testing.T) {
	const kitti = "%s 0 0 0 %s 0 0 0 0 0 0 0\n"
	for name, files := range map[string]tree{
		"KITTI":    {"label_2/1.txt": fmt.Sprintf(kitti+kitti, "pedestrian", "10 20 30 40", "DontCare", "50 0 90 10"), "image_2/1.jpg": ""},
		"VisDrone": {"annotations/1.txt": "50,0,40,10,0,0,0,0\n10,20,20,20,1,1,0,0", "images/1.jpg": ""},
		"MOT":      {"gt/gt.txt": "1,1,10,20,20,20,1,1,1\n1,2,50,0,40,10,0,7,1\n1,3,0,0,9,9,0,3,1", "img1/1.jpg": ""},
	} {
		root := files.write(t)
		d := mustOpen(t, Config{Data: root})
		if got := loaded(t, d, root); !strings.HasSuffix(got, "1.jpg pedestrian 10 20 30 40") {
			t.Errorf("%s trains on %s", name, got)
		}
		scored, err := d.ForEvaluation(t.Context(), "val", nil)
		if err != nil {
			t.Fatal(err)
		}
		truth, err := scored.Truth(t.Context())
		want := []sample.Object{{X: 10, Y: 20, W: 20, H: 20, Area: 400}}
		for class := range d.Classes() {
			want = append(want, sample.Object{X: 50, W: 40, H: 10, Area: 400, Class: int32(class), Crowd: true})
		}
		if err != nil || !slices.Equal(truth.Images[0].Objects, want) {
			t.Errorf("%s is scored on %v, %v", name, truth.Images[0].Objects, err)
		}
	}
}

func TestMOTFindsEachFrame(t *testing.T) {
	const line = "2,1,10,20,20,20,1,-1,-1,-1"
	const box = " pedestrian 10 20 30 40"
	for want, files := range map[string]tree{
		"train: img1/frame_000000.png img1/frame_000001.png" + box: {"gt/gt.txt": line, "img1/frame_000000.png": "", "img1/frame_000001.png": ""},
		"train: img1/2.jpg" + box + " img1/3.jpg":                  {"gt/gt.txt": line, "img1/2.jpg": "", "img1/3.jpg": ""},
		"train: a/img1/1.jpg" + box + " b/img1/1.jpg" + box + " 4 1 2 4 6": {
			"a/gt/gt.txt": "1,1,10,20,20,20,1,1,1", "a/img1/1.jpg": "",
			"b/gt/gt.txt": "1,1,10,20,20,20,1,1,-1,-1\n1,2,1,2,3,4,1,4,-1,-1", "b/img1/1.jpg": "",
		},
		"train: img1/99.jpg img1/100.jpg" + box:                      {"gt/gt.txt": line, "img1/99.jpg": "", "img1/100.jpg": ""},
		"train: img1/000001.jpg img1/000002.jpg BAD img1/000003.jpg": {"gt/gt.txt": line, "img1/000001.jpg": "", "img1/000003.jpg": ""},
		"train: MOT17-02-DPM/img1/000002.jpg" + box + " MOT17-04-DPM/img1/000002.jpg" + box: {
			"MOT17-02-DPM/gt/gt.txt": line, "MOT17-02-DPM/img1/000002.jpg": "", "MOT17-02-SDP/gt/gt.txt": line, "MOT17-02-SDP/img1/000002.jpg": "",
			"MOT17-04-DPM/gt/gt.txt": line, "MOT17-04-DPM/img1/000002.jpg": "",
		},
	} {
		root := files.write(t)
		if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFormatsThatAreNotReadAreNamed(t *testing.T) {
	const autoML = "TRAIN,gs://b/a.jpg,cat,0.1,0.4,,,0.3,0.8,,\n"
	for file, c := range map[string]struct{ content, name string }{
		"via.json":          {`{"a.jpg1": {"filename": "a.jpg", "regions": [{"shape_attributes": {"name": "rect"}}]}}`, "VIA"},
		"via.csv":           {"filename,file_size,file_attributes,region_count,region_id,region_shape_attributes\na.jpg,1,{},1,0,{}", "VIA"},
		"det_train.json":    {`[{"name": "a.jpg", "labels": [{"box2d": {"x1": 1}}]}]`, "BDD100K"},
		"default.json":      {`{"categories": {"label": {"labels": []}}, "items": []}`, "Datumaro"},
		"ann/a.jpg.json":    {`{"objects": [{"classTitle": "cat", "points": {}}]}`, "Supervisely"},
		"labels.csv":        {autoML, "AutoML"},
		"annotations/v.txt": {"1,0,10,20,20,20,1,4,0,0\r\n", "VisDrone video"},
		"train.tfrecord":    {"\x01", "TFRecord"},
		"data/0-of.parquet": {"PAR1", "parquet"},
	} {
		root := tree{"a.jpg": "", file: c.content}.write(t)
		for _, path := range []string{root, root + "/" + file} {
			_, err := Open(t.Context(), Config{Data: path})
			wantUsage(t, err, file+": this is the "+c.name, "which is not read: ")
		}
	}
}

func TestTheAdviceForAutoMLWorks(t *testing.T) {
	for _, row := range []string{
		"TRAIN,gs://b/a.jpg,cat,0.1,0.4,,,0.3,0.8,,", "TRAIN,gs://b/a.jpg,cat,0.1,0.4,,,0.3,0.8", "gs://b/a.jpg,cat,0.1,0.4,,,0.3,0.8,,",
		"UNASSIGNED,gs://b/a.jpg,cat,0.1,0.4,0.3,0.4,0.3,0.8,0.1,0.8",
	} {
		_, err := Open(t.Context(), Config{Data: tree{"a.jpg": "", "labels.csv": row}.write(t)})
		wantUsage(t, err, "AutoML")
		header := strings.Split(fmt.Sprint(err, "`"), "`")[1]
		if strings.HasPrefix(row, "gs:") {
			header = strings.TrimPrefix(header, "split,")
		}
		root := tree{"a.jpg": "", "labels.csv": header + "\n" + row}.write(t)
		if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: a.jpg"+catBox {
			t.Errorf("%s gives %s", row, got)
		}
	}
}

func TestTheAdviceForHuggingFacesCSVWorks(t *testing.T) {
	for _, table := range []string{
		"file_name,objects\n" + `a.jpg,"{'bbox': [[10, 20, 50, 25]], 'categories': [0]}"`,
		"file_name,objects\n" + `a.jpg,"{""bbox"": [[10, 20, 50, 25]], ""categories"": [0]}"`,
		"file_name,objects\n" + `a.jpg,"[{'bbox': [10, 20, 50, 25], 'category': 0}]"`,
		"file_name,bbox,category\n" + `a.jpg,"[[10, 20, 50, 25]]",[0]`,
	} {
		_, err := Open(t.Context(), Config{Data: tree{"train/a.jpg": "", "train/metadata.csv": table}.write(t)})
		wantUsage(t, err, "this is the Hugging Face metadata.csv format")
		line := strings.Split(fmt.Sprint(err, "`"), "`")[1]
		root := tree{"train/a.jpg": "", "train/metadata.csv": table, "train/metadata.jsonl": line}.write(t)
		if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: train/a.jpg"+catBox {
			t.Errorf("%s gives %s", line, got)
		}
	}
}

func TestTheAdviceForVisDroneVideoWorks(t *testing.T) {
	root := tree{
		"images/a/0000001.jpg": "", "annotations/a/0000001.txt": "10,20,20,20,1,4,0,0",
		"images/b/0000001.jpg": "", "annotations/b/0000001.txt": "1,2,3,4,1,5,0,0",
	}.write(t)
	const want = "train: images/a/0000001.jpg car 10 20 30 40 images/b/0000001.jpg van 1 2 4 6"
	if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != want {
		t.Error(got)
	}
}

func TestOtherFormsOfTheExportsGiveTheSameBox(t *testing.T) {
	huggingFace := func(fields string) tree { return tree{"metadata.jsonl": `{"file_name": "my a.jpg", ` + fields + `}`} }
	labelStudio := func(image, class string) tree {
		return tree{"a.json": `[{"data": {"image": "` + image + `"}, "annotations": [{"result": [
			{"value": {"x": 10, "y": 40, "width": 20, "height": 40, ` + class + `}}]}]}]`}
	}
	for _, files := range []tree{
		huggingFace(`"objects": {"bbox": [[10, 20, 20, 20]], "cls": ["cat"]}`),
		huggingFace(`"objects": [{"box": [10, 20, 20, 20], "label": "cat"}]`),
		huggingFace(`"faces": {"bbox": [[10, 20, 20, 20]], "label": ["cat"]}`),
		huggingFace(`"bbox": [10, 20, 20, 20], "label": "cat"`),
		labelStudio("my a.jpg", `"taxonomy": [["animal", "cat"]]`),
		labelStudio("/data/upload/0a1b2c3d-my_a.jpg", `"rectanglelabels": ["cat"]`),
		{"a.ndjson": `{"type": "dataset", "class_names": ["cat"]}
			{"file": "my a.jpg", "annotations": {"boxes": [], "segments": [[0, 0.1, 0.4, 0.3, 0.5, 0.2, 0.8]]}}`},
	} {
		root := files.with(tree{"my a.jpg": ""}).write(t)
		if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: my a.jpg"+catBox {
			t.Errorf("%v gives %s", files, got)
		}
	}
}

func TestOpenImagesNamesAsSpreadsheetsSaveThem(t *testing.T) {
	const boxes = "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/01yrx,0.1,0.3,0.4,0.8"
	for _, list := range []string{"/m/01yrx,cat", "LabelName;DisplayName\n/M/01YRX;cat", "cat\t/m/01yrx"} {
		root := tree{"a.jpg": "", "detections.csv": boxes, "classes.csv": list}.write(t)
		if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: a.jpg"+catBox {
			t.Errorf("%q gives %s", list, got)
		}
	}
}

func TestOpenImagesBoxesAsSpreadsheetsSaveThem(t *testing.T) {
	for _, boxes := range []string{
		"XMin,XMax,YMin,YMax,LabelName,ImageID\n0.1,0.3,0.4,0.8,/m/01yrx,a",
		"Image ID,Label Name,X Min,X Max,Y Min,Y Max\na,/m/01yrx,0.1,0.3,0.4,0.8",
		"sep=;\nOur cats\n\nImageID;LabelName;XMin;XMax;YMin;YMax\na;/m/01yrx;0,1;0,3;0,4;0,8",
	} {
		root := tree{"a.jpg": "", "detections.csv": boxes, "classes.csv": "/m/01yrx,cat"}.write(t)
		if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: a.jpg"+catBox {
			t.Errorf("%q gives %s", boxes, got)
		}
	}
}

func TestATableWithHeadingsLikeOpenImagesKeepsItsMissingImages(t *testing.T) {
	root := tree{"a.jpg": "", "a.csv": "image_id,label_name,xmin,ymin,xmax,ymax\na.jpg,cat,10,20,30,40\nb.jpg,cat,10,20,30,40"}.write(t)
	if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: a.jpg"+catBox+" b.jpg BAD" {
		t.Error(got)
	}
}

func TestAnOpenImagesCodeIsOneClassInEverySplit(t *testing.T) {
	const boxes = "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/01yrx,0.1,0.3,0.4,0.8"
	for _, list := range []string{"/m/01yrx,Cat.", ""} {
		root := tree{
			"train/data/a.jpg": "", "train/labels/detections.csv": boxes, "train/metadata/classes.csv": "/m/01yrx,cat",
			"test/data/a.jpg": "", "test/labels/detections.csv": boxes, "test/metadata/classes.csv": list,
		}.write(t)
		if got := mustOpen(t, Config{Data: root}).Classes(); !slices.Equal(got, []string{"cat"}) {
			t.Errorf("%q gives the classes %q", list, got)
		}
	}
}

func TestALineBreakInAQuotedCell(t *testing.T) {
	root := tree{"a.jpg": "", "a.csv": "filename,note,xmin,ymin,xmax,ymax,class\r\na.jpg,\"dark,\nblurred\",10,20,30,40,\"red\r\ncar\"\r\n"}.write(t)
	if got := loaded(t, mustOpen(t, Config{Data: root}), root); got != "train: a.jpg red car 10 20 30 40" {
		t.Error(got)
	}
}

func TestFaultsInExportsNameFileLineAndCause(t *testing.T) {
	const visDrone = "10,20,20,20,1,4,0,0\n"
	const dataset = `{"type": "dataset", "class_names": {"0": "cat"}}` + "\n"
	const studioRow = `1,a.jpg,"[{""x"": 1, ""y"": 1, ""width"": 9, ""height"": 9, ""original_width"": 100}]"` + "\n"
	for _, c := range []struct{ file, content, want string }{
		{"annotations/a.txt", "about " + visDrone + visDrone, "line 1: there are 2 fields"},
		{"annotations/a.txt", visDrone + "#DIV/0!" + visDrone[2:], `line 2: "#DIV/0!" is not a number`},
		{"annotations/a.txt", visDrone + "1,1,9,9,0.87,4,-1,-1", "line 2: the score is 0.87"},
		{"annotations/a.txt", visDrone + "1,1,9,9,1,12,0,0", "line 2: category 12"},
		{"gt/gt.txt", "1,,10,20,20,20,1,1,1", "line 1: a field is empty"},
		{"gt/gt.txt", "0,1,10,20,20,20,1,1,1", "line 1: frame 0"},
		{"a.ndjson", dataset + `{"file": "a.jpg", "annotations": {"boxes": [[1, 0.5, 0.5, 0.1, 0.1]]}}`, "line 2: in a shape on a.jpg, class 1"},
		{"a.ndjson", dataset + `{"file": "a.jpg", "annota`, "line 2: the file ends"},
		{"a.ndjson", `{"type": "dataset", "task": "classify"}`, `line 1: its task is "classify"`},
		{"metadata.jsonl", `{"file_name": "a.jpg", "objects": {"bbox": [[1, 1, 9, 9]], "category": [0, 1]}}`, "line 1: a.jpg has 1 boxes and 2"},
		{"metadata.jsonl", "\n", "the file is empty"},
		{"a.csv", "annotation_id,image,label\n" + studioRow + "2,a.jpg,cat", `line 3: the shapes in the column "label"`},
	} {
		_, err := Open(t.Context(), Config{Data: tree{"images/a.jpg": "", c.file: c.content}.write(t)})
		wantUsage(t, err, c.file+": "+c.want)
	}
}

// Runs on KITTI were stored before DontCare was read, and they resume only if their labels' fingerprint is the same.
func TestIgnoredRegionsLeaveTheFingerprintAlone(t *testing.T) {
	const car, dontCare = "car 0 0 0 10 20 30 40 0 0 0 0 0 0 0\n", "DontCare 0 0 0 50 0 90 10 0 0 0 0 0 0 0\n"
	fingerprint := func(text string) string {
		source, _ := truthOf(t, mustOpen(t, Config{Data: tree{"a.jpg": "", "a.txt": text}.write(t)}), "train")
		return source.Fingerprint()
	}
	if with, without := fingerprint(car+dontCare), fingerprint(car); with != without {
		t.Errorf("%s is not %s", with, without)
	}
}
