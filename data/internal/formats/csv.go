package formats

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"goyolox/data/internal/labels"
	"goyolox/internal/sys/textfile"
	"goyolox/internal/vision/filetree"
	"goyolox/internal/vision/imagefile"
	"goyolox/internal/vision/sample"
)

const (
	// titleRows is how many rows may precede the header or the first box.
	titleRows = 20
	// soleClass names the objects of a table that has no column of classes.
	soleClass = "object"

	scoresWarning = "the boxes have scores, so they may be a model's detections: each is taken as a label"
)

// isCSV leaves out the tables that have a row of their own in the Table.
func isCSV(file string) bool {
	return isBoxTable(file) && !isOpenImages(file) && !isLabelStudioCSV(file) && !isAutoML(file) && !isVIA(file) && !isHuggingFaceCSV(file)
}

// isBoxTable reports whether a file is a table of images and boxes, other than a model's detections.
func isBoxTable(file string) bool {
	head := Head(file)
	t, found := findTable(head)
	return found && !t.hasScores(readRows(head, t.separator, 50*titleRows))
}

// hasScores reports whether a column of confidences has one under 1. Open Images' labels have that column too, with 1 in it.
func (t table) hasScores(rows []row) bool {
	column := slices.IndexFunc(rows[t.first].cells, func(name string) bool {
		return slices.Contains([]string{"confidence", "conf", "score", "probability"}, strings.ToLower(name))
	})
	return t.hasHeader && slices.ContainsFunc(rows[t.first:], func(r row) bool {
		score, err := textfile.Number(r.cell(column))
		return err == nil && score > 0 && score < 1
	})
}

// row is a record that is not blank, with its cells trimmed.
type row struct {
	line  int
	cells []string
}

func (r row) cell(column int) string {
	if column < 0 || column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

func (r row) namesImage() bool { return slices.ContainsFunc(r.cells, imagefile.HasExtension) }

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readRows returns up to limit rows. The loose rules for quotes leave the reader nothing to refuse.
func readRows(text string, separator rune, limit int) []row {
	reader := csv.NewReader(strings.NewReader(lineEndings.Replace(text)))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = separator, -1, true, separator != '\t'
	var rows []row
	for len(rows) < limit {
		cells, err := reader.Read()
		if err != nil {
			break
		}
		for i, cell := range cells {
			cells[i] = textfile.Unquote(textfile.Trim(cell))
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if line, _ := reader.FieldPos(0); len(cells) > 0 {
			rows = append(rows, row{line, cells})
		}
	}
	return rows
}

// rowsBelowHeading finds the header by one of its headings, and returns it in lower case, with the rows below it.
func rowsBelowHeading(text string, headings ...string) (header []string, body []row) {
	for _, separator := range ",;\t|" {
		for i, r := range readRows(text[:min(len(text), headBytes)], separator, titleRows) {
			header = nil
			for _, cell := range r.cells {
				header = append(header, strings.ToLower(cell))
			}
			if slices.ContainsFunc(headings, func(heading string) bool { return slices.Contains(header, heading) }) {
				body = readRows(text, separator, math.MaxInt)
				body = body[min(i+1, len(body)):]
				return header, slices.DeleteFunc(body, func(other row) bool { return slices.Equal(other.cells, r.cells) })
			}
		}
	}
	return nil, nil
}

// table is where a file's rows begin, and how they are parted.
type table struct {
	separator rune
	first     int // the index of the header, or else of the first image's row
	hasHeader bool
}

// findTable takes the separator under which a header, or an image and four numbers, shows among the first rows.
func findTable(text string) (_ table, found bool) {
	for _, separator := range ";\t|," {
		rows := readRows(text[:min(len(text), headBytes)], separator, 50*titleRows)
		for i, r := range rows {
			if _, isHeader := headerColumns(r.cells); isHeader && i <= titleRows {
				return table{separator, i, true}, true
			}
			first := slices.IndexFunc(rows[:i+1], row.namesImage)
			if first >= 0 && first <= titleRows && r.namesImage() && countNumbers(r.cells) >= 4 {
				return table{separator, first, false}, true
			}
		}
	}
	return table{}, false
}

func isNumber(text string) bool {
	_, err := textfile.Number(strings.Replace(text, ",", ".", 1))
	return err == nil
}

func countNumbers(cells []string) (count int) {
	for _, cell := range cells {
		if isNumber(cell) {
			count++
		}
	}
	return count
}

// readCSV reads a table with a row for each box, into a subset for each split that its rows name.
func (r *Reader) readCSV(ctx context.Context, file string) ([]Subset, error) {
	text, err := r.readText(file)
	if err != nil {
		return nil, err
	}
	r.Record.Use(file)
	sets, err := r.csv(ctx, file, text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return sets, nil
}

func (r *Reader) csv(ctx context.Context, file, text string) ([]Subset, error) {
	t, found := findTable(text)
	if !found {
		return nil, errors.New("no row has an image and a box: " + csvForm)
	}
	rows := readRows(text, t.separator, math.MaxInt)
	if t.hasScores(rows) {
		r.Problems.Addf(labels.SuspectBoxes, file, scoresWarning)
	}
	c, rows, err := r.columnsOf(file, t, rows)
	if err != nil {
		return nil, err
	}
	images, index := map[string][]*namedImage{}, map[[2]string]*namedImage{}
	for _, row := range rows {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		name, split := row.cell(c.image), c.subset(row)
		if name == "" {
			return nil, fmt.Errorf("line %d: the row names no image", row.line)
		}
		if slices.ContainsFunc(row.cells, holdsRows) && !r.AsReleased {
			return nil, fmt.Errorf("line %d: a cell runs on into the next rows: close the quote that opens it", row.line)
		}
		key := [2]string{split, filetree.Slashes(name)}
		v := index[key]
		if v == nil {
			v = &namedImage{image: labels.Image{Name: key[1], Relative: c.relative}}
			declare(&v.image, row.cell(c.imageWidth), row.cell(c.imageHeight))
			index[key], images[split] = v, append(images[split], v)
		}
		if err := c.add(v, row, file, &r.Problems); err != nil {
			return nil, fmt.Errorf("line %d: %w", row.line, err)
		}
	}
	if len(images) == 0 {
		return nil, errors.New("there is no row below the header")
	}
	var subsets []Subset
	for _, split := range slices.Sorted(maps.Keys(images)) {
		subsets = append(subsets, Subset{split, namedSet(file, images[split])})
	}
	return subsets, nil
}

// subset is the split that a row names, or else its own word for one.
func (c columns) subset(r row) string {
	if isValid, _ := flag(r.cell(c.isValid)); isValid {
		return labels.Val
	}
	return cmp.Or(labels.SplitOf(r.cell(c.split)), r.cell(c.split))
}

// add adds a row's box to its image. A row with no numbers marks background.
func (c columns) add(v *namedImage, row row, file string, problems *labels.Problems) error {
	class := soleClass
	if c.class >= 0 {
		class = textfile.Name(row.cell(c.class))
	}
	if len(row.cells) > c.count {
		return fmt.Errorf("the row has more than the table's %d columns: put quotes around a cell that holds the separator", c.count)
	}
	if strings.Contains(class, "\n") { // a spreadsheet's line break within a cell
		class = strings.Join(strings.Fields(class), " ")
	}
	n, err := c.numbers(row)
	switch {
	case err != nil || n == nil:
		return err
	case class == "":
		return errors.New("the box has no class")
	}
	var object sample.Object
	switch c.form {
	case corners:
		object = enclose(n)
		if n[0] > n[2] || n[1] > n[3] {
			problems.Addf(labels.ReversedBox, file, "line %d: a minimum is above its maximum, so the two are swapped", row.line)
		}
	case cornerAndSize:
		object = box(n[0], n[1], n[2], n[3])
	case centreAndSize:
		object = centred(n[0], n[1], n[2], n[3])
	}
	object.Crowd, _ = flag(row.cell(c.crowd))
	v.image.Objects, v.classes = append(v.image.Objects, object), append(v.classes, class)
	return nil
}

var rowOfNumbers = regexp.MustCompile(`\n[^\n\[\]{}]*([,;\t|]\s*-?\d[^\n\[\]{},;\t|]*){4}`)

// holdsRows reports whether a cell has swallowed a row with a box, as one does whose quote is not closed.
func holdsRows(cell string) bool {
	return strings.Contains(cell, "\n") && rowOfNumbers.MatchString(cell)
}

// numbers returns the four numbers of a row's box, or nil if it has none.
func (c columns) numbers(r row) ([]float64, error) {
	var texts []string
	for _, column := range c.box {
		texts = append(texts, r.cell(column))
	}
	if len(texts) == 1 {
		texts = textfile.Fields(strings.Trim(texts[0], "[]() "))
		if len(texts) != 4 && len(texts) != 0 {
			return nil, fmt.Errorf("the box has %d numbers, and should have 4", len(texts))
		}
	}
	if strings.Join(texts, "") == "" {
		return nil, nil
	}
	return coordinates(texts...)
}
