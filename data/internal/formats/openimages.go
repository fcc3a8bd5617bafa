package formats

import (
	"cmp"
	"context"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"goyolox/data/internal/labels"
	"goyolox/internal/sys/textfile"
)

// Open Images is CSV whose classes are codes such as /m/0k4j, with their names in another file.

var (
	openImagesNames = regexp.MustCompile(`(?i)^(classes|.*class-descriptions.*)\.csv$`)
	// openImagesSign sets it apart from people's own tables with the headings image_id and label_name.
	openImagesSign = regexp.MustCompile(`(?i)\bImageID\b.*\bLabelName\b|\B/[mg]/\w`)
)

func isOpenImages(file string) bool {
	head := Head(file)
	t, found := findTable(head)
	if !found || !t.hasHeader || !openImagesSign.MatchString(head) {
		return false
	}
	names := plainHeadings(readRows(head, t.separator, t.first+1)[t.first].cells)
	return slices.Contains(names, "imageid") && slices.Contains(names, "labelname") && slices.Contains(names, "xmin")
}

// hasOpenImagesLabels leaves out a model's detections, which have the same columns.
func hasOpenImagesLabels(file string) bool { return isOpenImages(file) && isBoxTable(file) }

func (r *Reader) readOpenImages(ctx context.Context, file string) ([]Subset, error) {
	subsets, err := r.readCSV(ctx, file)
	if err != nil {
		return nil, err
	}
	var nameOf map[string]string
	list := r.findOpenImagesNames(filepath.Dir(file))
	if list != "" {
		text, err := r.readText(list)
		if err != nil {
			return nil, err
		}
		r.Record.UseList(list)
		nameOf = namesByCode(text)
	}
	for _, subset := range subsets {
		for i, class := range subset.Classes {
			if isOpenImagesCode(class.Name) {
				subset.Classes[i].Name = r.nameOpenImagesClass(class.Name, list, nameOf)
			}
		}
		labels.Distinguish(subset.Classes, cmp.Or(list, file), &r.Problems)
	}
	return subsets, nil
}

// nameOpenImagesClass keeps a code's first name. Each split may have its own list, and splits are matched by class name.
func (r *Reader) nameOpenImagesClass(code, list string, nameOf map[string]string) string {
	key := strings.ToLower(code)
	listed := nameOf[key]
	name, isNamed := r.openImagesClasses[key]
	switch {
	case isNamed && listed != "" && listed != name:
		r.Problems.Addf(labels.ClassNames, list, "it calls %q %q, but that class is %q in another split, and stays so", code, listed, name)
	case isNamed:
	case listed == "" && list != "":
		r.Problems.Addf(labels.ClassNames, list, "it has no name for %q, so that class keeps its code", code)
		name = code
	default:
		name = cmp.Or(listed, code)
	}
	if r.openImagesClasses == nil {
		r.openImagesClasses = map[string]string{}
	}
	r.openImagesClasses[key] = name
	return name
}

func isOpenImagesCode(text string) bool { return strings.HasPrefix(text, "/") }

// namesByCode reads rows of a code and a name, in either order. The codes are in lower case.
func namesByCode(text string) map[string]string {
	nameOf := map[string]string{}
	for _, separator := range ",;\t" {
		for _, row := range readRows(text, separator, math.MaxInt) {
			code, name := row.cell(0), row.cell(1)
			if isOpenImagesCode(name) {
				code, name = name, code
			}
			if isOpenImagesCode(code) && name != "" {
				nameOf[strings.ToLower(code)] = textfile.Name(name)
			}
		}
		if len(nameOf) > 0 {
			break
		}
	}
	// Two codes may have one name. They are told apart by the list, so that every split does it alike.
	codes := map[string]int{}
	for _, name := range nameOf {
		codes[name]++
	}
	for code, name := range nameOf {
		if codes[name] > 1 {
			nameOf[code] = name + " (" + code + ")"
		}
	}
	return nameOf
}

// findOpenImagesNames looks beside the labels, above them, and where FiftyOne keeps the list.
func (r *Reader) findOpenImagesNames(dir string) string {
	for _, place := range []string{".", "../metadata", ".."} {
		for _, file := range r.Disk.List(filepath.Join(dir, place)).WithExt(".csv") {
			if openImagesNames.MatchString(filepath.Base(file)) {
				return file
			}
		}
	}
	return ""
}
