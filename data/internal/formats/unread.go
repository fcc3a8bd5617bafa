package formats

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// unreadFormats are known, so that they are refused by name, with what to do instead. They end the Table.
var unreadFormats = []*Format{
	{
		Title: "VIA (VGG Image Annotator)", Extensions: []string{".json", ".csv"}, Is: isVIA,
		Instead: "in VIA 2, make the class a region attribute of the type dropdown or radio, " +
			"and choose Annotation, Export Annotations (COCO format)",
	},
	{
		Title: "BDD100K", Extensions: []string{".json"}, Is: headMatches(`"box2d"\s*:`),
		Instead: "convert it to COCO with the BDD100K toolkit's `python -m bdd100k.label.to_coco -m det`, " +
			"and give the images' folder, such as images/100k, with --images",
	},
	{
		Title: "Datumaro", Extensions: []string{".json"}, Is: headMatches(`"dm_format_version"|"categories"\s*:\s*\{\s*"(label|points|mask)"`),
		Instead: "export as COCO 1.0 from CVAT, or convert it with `datum convert -i FOLDER -f coco_instances -- --save-media`",
	},
	{
		Title: "Supervisely", Extensions: []string{".json"}, Is: headMatches(`"classTitle"\s*:`),
		Instead: "use Supervisely's Export to COCO",
	},
	{
		Title: "AutoML", Extensions: []string{".csv"}, Is: isAutoML,
		Instead: "put the line `" + autoMLHeader + "` at its top, without `split,` if the rows begin with the image, and it is read as CSV",
	},
	{
		Title: "Hugging Face metadata.csv", Extensions: []string{".csv"}, Is: isHuggingFaceCSV,
		Instead: "write it as metadata.jsonl, with a line such as `" + huggingFaceLine + "` for each image, " +
			"where a box is x, y, width and height in pixels",
	},
	{
		Title: "VisDrone video (VID or MOT)", Extensions: []string{".txt"}, Is: isVisDroneVideo,
		Instead: "rename sequences/ to images/, and replace each annotations/SEQUENCE.txt with a file for each frame, " +
			"such as annotations/SEQUENCE/0000001.txt, that has its lines without their first two fields",
	},
	{
		Title: "Vertex AI (AutoML)", Extensions: []string{".jsonl"}, Is: headMatches(`"imageGcsUri"\s*:`),
		Instead: convertToCOCO,
	},
	{
		Title: "SageMaker Ground Truth", Extensions: []string{".manifest", ".jsonl", ".json"}, Is: headMatches(`"source-ref"\s*:`),
		Instead: convertToCOCO,
	},
	{
		Title: "Labelbox", Extensions: []string{".ndjson", ".json"}, Is: headMatches(`"data_row"\s*:|"DataRow ID"\s*:`),
		Instead: convertToCOCO,
	},
	{
		Title: "VoTT", Extensions: []string{".json"}, Is: headMatches(`"asset"\s*:`, `"regions"\s*:`),
		Instead: "export the project from VoTT as Pascal VOC",
	},
	{Title: "CrowdHuman ODGT", Extensions: []string{".odgt"}, Is: always, Instead: convertToCOCO},
	{
		Title: "TFRecord", Extensions: []string{".tfrecord", ".tfrecords", ".record"}, Is: always,
		Instead: "use the images and the VOC or CSV labels that it was made from, or export again as COCO",
	},
	{Title: "parquet", Extensions: []string{".parquet"}, Is: always, Instead: saveAsImageFolder},
	{Title: "Arrow", Extensions: []string{".arrow"}, Is: always, Instead: saveAsImageFolder},
	{Title: "Excel", Extensions: []string{".xlsx", ".xls"}, Is: always, Instead: "save it as CSV UTF-8"},
	{Title: "MATLAB", Extensions: []string{".mat"}, Is: always, Instead: convertToCOCO},
	{Title: "shapefile", Extensions: []string{".shp"}, Is: always, Instead: convertToCOCO + ", in pixels"},
}

const (
	autoMLHeader      = "split,image,class,xmin,ymin,,,xmax,ymax,x4,y4"
	autoMLSplit       = `(train(ing)?|validat(e|ion)|test|unassigned)?,`
	huggingFaceLine   = `{"file_name": "a.jpg", "objects": {"bbox": [[10, 20, 20, 20]], "category": ["cat"]}}`
	convertToCOCO     = "convert it to COCO JSON, or to a CSV of filename,xmin,ymin,xmax,ymax,class"
	saveAsImageFolder = "save the images as files, and their boxes in a metadata.jsonl beside them, or export again as COCO"
)

var (
	isVIA = headMatches(`shape_attributes\b|"_via_|"vid_list"`)
	// isAutoML matches a first row of a split, an image, a class and four vertices.
	// Where the second vertex is empty, the split and the last vertex may be absent.
	isAutoML = headMatches(`(?i)^\s*(` +
		autoMLSplit + `[^,\n]+,[^,\n]+(,[\d.e-]+){2}(,[\d.e-]*){2}(,[\d.e-]+){2}(,[\d.e-]*){2}|` +
		`(` + autoMLSplit + `)?[^,\n]+,[^,\n]+(,[\d.e-]+){2},,(,[\d.e-]+){2},*)\s*(\n|$)`)
)

var hasListsOfBoxes = headMatches(`(?i)\bfile_name\b`, `\[\s*(\[|array\()|box(es)?["']+\s*:\s*(\[|array\()`)

// isHuggingFaceCSV is for a row for each image, with its boxes in one cell. With a row for each box, the file is read as any CSV.
func isHuggingFaceCSV(file string) bool {
	return strings.EqualFold(filepath.Base(file), "metadata.csv") && hasListsOfBoxes(file)
}

// visDroneVideoLine is a frame and a track, and then the eight fields of a VisDrone line.
var visDroneVideoLine = regexp.MustCompile(`^\d+,(-?\d+,){5}[01],(\d|1[01]),[0-2],[0-2],?$`)

func isVisDroneVideo(file string) bool {
	lines := objectLines(Head(file))
	return len(lines) > 0 && visDroneVideoLine.MatchString(lines[0].Text)
}

func always(string) bool { return true }

// Refusal says that a format is not read, and what to do instead.
func (f *Format) Refusal() string {
	return fmt.Sprintf("this is the %s format, which is not read: %s", f.Title, f.Instead)
}
