package formats

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"goyolox/data/internal/labels"
	"goyolox/internal/vision/imagefile"
)

const csvForm = "begin the file with a header such as `filename,xmin,ymin,xmax,ymax,class`"

// boxForm is what the four numbers of a box are.
type boxForm string

const (
	corners       boxForm = "xmin, ymin, xmax, ymax"
	cornerAndSize boxForm = "xmin, ymin, width, height"
	centreAndSize boxForm = "x centre, y centre, width, height"
)

// columns says where a table keeps what. An index is -1 if there is no such column.
type columns struct {
	count                                               int
	image, class, split, crowd, imageWidth, imageHeight int
	isValid                                             int     // fastai's way to give the split
	box                                                 []int   // four columns, or one that holds a list
	form                                                boxForm // "" while it is not known
	unsure                                              bool    // the header does not settle the form
	relative                                            bool
}

// plainHeadings drops letter case, spaces and punctuation, which do not count in a header.
func plainHeadings(cells []string) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		words := strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		names[i] = strings.Join(words, "")
	}
	return names
}

func headerColumns(cells []string) (c columns, isHeader bool) {
	names := plainHeadings(cells)
	find := func(spellings string, prefixes ...string) int {
		for _, prefix := range append(prefixes, "") {
			for spelling := range strings.FieldsSeq(spellings) {
				if i := slices.Index(names, prefix+spelling); i >= 0 {
					return i
				}
			}
		}
		return -1
	}
	side := func(spellings string) int { return find(spellings, "bbox", "box", "roi") }
	c = columns{
		count: len(cells),
		image: find("filename filepath imagepath imgpath imagefilename imagename imgname imagefile image img file path fname " +
			"frame imageid imgid name id"),
		class: find("class classname label labelname category categoryname classes labels objectclass annotationtag celltype " +
			"classid categoryid labelid type tag name"),
		split: find("split subset set partition"), isValid: find("isvalid isval"), crowd: find("iscrowd isgroupof"),
		imageWidth: find("imagewidth imgwidth imgw width w"), imageHeight: find("imageheight imgheight imgh height h"),
	}
	left, top := side("xmin minx x1 left xtl x0 upperleftcornerx"), side("ymin miny y1 top ytl y0 upperleftcornery")
	right, bottom := side("xmax maxx x2 right xbr lowerrightcornerx"), side("ymax maxy y2 bottom ybr lowerrightcornery")
	if x0, y0 := side("x0"), side("y0"); min(x0, y0) >= 0 && right < 0 && x0 != left {
		left, top, right, bottom = x0, y0, left, top
	}
	width, height := side("w width"), side("h height")
	centreX, centreY := side("cx xc xcenter xcentre centerx centrex"), side("cy yc ycenter ycentre centery centrey")
	for _, candidate := range []columns{
		{box: []int{left, top, right, bottom}, form: corners},
		{box: []int{left, top, width, height}, form: cornerAndSize},
		{box: []int{centreX, centreY, width, height}, form: centreAndSize},
		{box: []int{side("x"), side("y"), width, height}, form: cornerAndSize, unsure: true},
		{box: []int{find("bbox box boundingbox bboxes boxes annotations")}, unsure: true},
	} {
		if slices.Min(candidate.box) >= 0 {
			c.box, c.form, c.unsure = candidate.box, candidate.form, candidate.unsure
			break
		}
	}
	if slices.Contains(c.box, c.imageWidth) {
		c.imageWidth, c.imageHeight = -1, -1
	}
	if c.class == c.image {
		c.class = -1
	}
	return c, c.image >= 0 && c.box != nil
}

// columnsOf returns a table's columns and its rows of boxes, and reports what it had to assume.
func (r *Reader) columnsOf(file string, t table, rows []row) (c columns, body []row, err error) {
	body = rows[t.first:]
	if t.hasHeader {
		header := body[0].cells
		body = slices.DeleteFunc(body[1:], func(r row) bool { return slices.Equal(r.cells, header) }) // as in files that were joined
		c, _ = headerColumns(header)
		if len(c.box) == 1 {
			header, body = r.recordSyntax().spread(header, body, c.box[0])
		}
		var isHeader bool
		c, isHeader = headerColumns(header)
		if !isHeader {
			return c, nil, fmt.Errorf("the records in its cells do not say where a box is: %s", csvForm)
		}
		for i, name := range header {
			if i != c.image && i != c.class && !slices.Contains(c.box, i) && IsGeometry(strings.ToLower(name)) {
				r.Record.passOver(file, map[string]int{fmt.Sprintf("the column %q", name): len(body)})
			}
		}
		r.noteUnusedClassNames(file, c, header, body)
		if c.class < 0 {
			r.Problems.Addf(labels.ClassNames, file, "no column is headed class or label, so every box is of the class %q", soleClass)
		}
	} else if c, err = guessColumns(body); err != nil {
		return c, nil, err
	} else if above := rows[max(t.first-1, 0)]; t.first > 0 && len(above.cells) >= max(c.count-1, 5) {
		return c, nil, fmt.Errorf("line %d: the columns %.120q do not say which is the image and which the box: %s",
			above.line, strings.Join(above.cells, ","), csvForm)
	}
	seen := c.countBoxes(body)
	c.relative = seen.areFractions()
	if c.form == "" {
		c.form = cornerAndSize
		if seen.areCorners() {
			c.form = corners
		}
	}
	unit := "pixels"
	if c.relative {
		unit = "fractions of the image"
	}
	if c.form == corners {
		r.noteReversedCorners(file, seen)
	}
	if c.unsure || c.relative {
		r.Record.Guess = fmt.Sprintf("the boxes are taken as %s in %s", c.form, unit)
	}
	switch {
	case seen.boxes == 0:
	case c.relative && c.unsure && c.form != corners:
		return c, nil, errors.New("the boxes are fractions of the image, and may begin with a corner or a centre: " +
			"head their columns xmin,ymin,w,h or cx,cy,w,h")
	case !t.hasHeader:
		r.Problems.Addf(labels.Assumed, file, "there is no header, so columns %d to %d are taken as %s in %s, and %s: if that is wrong, %s",
			c.box[0]+1, c.box[3]+1, c.form, unit, c.describeClass(), csvForm)
	case c.unsure:
		r.Problems.Addf(labels.Assumed, file, "the boxes are taken as %s in %s: if that is wrong, %s", c.form, unit, csvForm)
	}
	return c, body, nil
}

func (c columns) describeClass() string {
	if c.class < 0 {
		return fmt.Sprintf("every box as of the class %q", soleClass)
	}
	return fmt.Sprintf("column %d as the class", c.class+1)
}

// boxCounts counts what the numbers in a table's box columns could be.
type boxCounts struct {
	boxes, ordered int // ordered have their last two numbers above their first two
	largest        float64
}

func (c columns) countBoxes(rows []row) (s boxCounts) {
	for _, r := range rows {
		if n, _ := c.numbers(r); n != nil { // a fault is reported when the row is read
			s.boxes, s.largest = s.boxes+1, max(s.largest, slices.Max(n))
			if n[2] >= n[0] && n[3] >= n[1] {
				s.ordered++
			}
		}
	}
	return s
}

func (s boxCounts) areCorners() bool   { return 100*s.ordered >= 98*s.boxes }
func (s boxCounts) areFractions() bool { return s.boxes > 0 && s.largest <= labels.LargestFraction }

// guessColumns reads a table with no header: an image, four numbers in a row, and a class of words or else of numbers.
func guessColumns(rows []row) (columns, error) {
	c := columns{class: -1, split: -1, isValid: -1, crowd: -1, imageWidth: -1, imageHeight: -1, unsure: true}
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return countNumbers(r.cells) < 4 })
	c.image, c.count = slices.IndexFunc(rows[0].cells, imagefile.HasExtension), len(rows[0].cells)
	var numeric, words []int
	for column := range c.count {
		most := func(test func(cell string) bool) bool {
			return 2*len(slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !test(r.cell(column)) })) > len(rows)
		}
		switch {
		case column == c.image || most(func(cell string) bool { return cell == "" }):
		case most(isNumber):
			numeric = append(numeric, column)
		case column < c.image && most(func(cell string) bool { return labels.SplitOf(cell) != "" }):
			c.split = column
		default:
			words = append(words, column)
		}
	}
	// The numbers may include a class, before or after the box, and the image's size.
	var fitting []columns
	for i := 0; i+4 <= len(numeric); i++ {
		c.box = numeric[i : i+4]
		if c.box[3]-c.box[0] == 3 && (len(numeric) == 4 || c.countBoxes(rows).areCorners()) {
			fitting = append(fitting, c)
		}
	}
	if len(fitting) != 1 || len(words) > 1 || len(words) == 0 && len(numeric) > 5 || len(numeric) > 6 {
		return c, fmt.Errorf("line %d: there is no header, and the %d columns can be read in more than one way: %s",
			rows[0].line, c.count, csvForm)
	}
	c = fitting[0]
	otherNumbers := slices.DeleteFunc(slices.Clone(numeric), func(i int) bool { return slices.Contains(c.box, i) })
	if others := slices.Concat(words, otherNumbers); len(others) > 0 {
		c.class = others[0]
	}
	return c, nil
}
