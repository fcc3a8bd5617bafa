package formats

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"goyolox/data/internal/labels"
	"goyolox/data/internal/locate"
	"goyolox/internal/imagefile"
	"goyolox/internal/sample"
	"goyolox/internal/textfile"
)

// vocFile is one image's XML.
type vocFile struct {
	image   labels.Image // named as the file says
	classes []string     // of image.Objects
}

// vocObject leaves out <part>, whose boxes are not objects.
type vocObject struct {
	Name      string `xml:"name"`
	Difficult string `xml:"difficult"`
	Boxes     []struct {
		X0 string `xml:"xmin"`
		Y0 string `xml:"ymin"`
		X1 string `xml:"xmax"`
		Y1 string `xml:"ymax"`
	} `xml:"bndbox"`
}

// VOC reads XML files, given as slash-separated paths from dir, and looks for each one's image in imageDirs.
// The classes are sorted by name.
func (r *Reader) VOC(ctx context.Context, dir string, files, imageDirs []string) (*labels.Set, error) {
	parsed := make([]*vocFile, len(files))
	err := r.readEach(ctx, len(files), func(i int, problems *labels.Problems) {
		file := filepath.Join(dir, files[i])
		f, err := textfile.Open(file, textfile.MaxBytes)
		if err == nil {
			defer f.Close()
			parsed[i], err = parseVOC(file, f, problems)
		}
		if err != nil {
			problems.Addf(labels.BadLabel, file, "%v", err)
		} else if parsed[i] != nil {
			r.findVOCImage(&parsed[i].image, files[i], imageDirs)
		}
	})
	parsed = slices.DeleteFunc(parsed, func(v *vocFile) bool { return v == nil })

	index := map[string]int32{}
	for _, v := range parsed {
		for _, name := range v.classes {
			index[name] = 0
		}
	}
	set := &labels.Set{Origin: dir, NumberedByName: true}
	for i, name := range slices.Sorted(maps.Keys(index)) {
		index[name] = int32(i)
		set.Classes = append(set.Classes, sample.Class{Name: name, ID: labels.NumberID(i + 1)})
	}
	for _, v := range parsed {
		for i, name := range v.classes {
			v.image.Objects[i].Class = index[name]
		}
		set.Images = append(set.Images, v.image)
	}
	set.NameIDs()
	return set, err
}

// findVOCImage trusts the XML file's own name over its <filename>, which renaming and copying leave stale.
func (r *Reader) findVOCImage(im *labels.Image, xmlName string, imageDirs []string) {
	sub, stem := path.Split(locate.Stem(xmlName))
	written := path.Base(im.Name)
	own := stem + ".jpg"
	if imagefile.HasExtension(stem) { // photo.jpg.xml
		own = stem
	} else if imagefile.HasExtension(written) {
		own = stem + path.Ext(written)
	}
	im.Name, im.File = sub+own, filepath.Join(imageDirs[0], sub, own)
	for _, name := range []string{own, written} {
		for _, dir := range imageDirs {
			if found := r.Disk.List(filepath.Join(dir, sub)).Image(name); found != "" {
				im.File = found
				return
			}
		}
	}
}

// parseVOC returns nil for XML of another kind.
func parseVOC(file string, r io.Reader, problems *labels.Problems) (*vocFile, error) {
	f := newXMLFile(r)
	root, err := f.root()
	if err != nil {
		return nil, err
	}
	if root.Name.Local != VOCRoot {
		problems.Addf(labels.Ignored, file, "this is not Pascal VOC: it begins with <%s>, not <%s>", root.Name.Local, VOCRoot)
		return nil, nil
	}
	v := &vocFile{}
	var size struct {
		Width  string `xml:"width"`
		Height string `xml:"height"`
	}
	visit := func(child *xml.StartElement) error {
		switch child.Name.Local {
		case "filename":
			return f.DecodeElement(&v.image.Name, child)
		case "size":
			return f.DecodeElement(&size, child)
		case "object":
			line := f.line()
			var o vocObject
			if err := f.DecodeElement(&o, child); err != nil {
				return err
			}
			reversed, err := v.add(o)
			if reversed {
				problems.Addf(labels.ReversedBox, file, "line %d: a minimum is above its maximum, so the two are swapped", line)
			}
			if err != nil {
				return fmt.Errorf("line %d: %w", line, err)
			}
			return nil
		}
		return f.Skip()
	}
	if err := f.children(visit); err != nil {
		return nil, err
	}
	if err := f.end(); err != nil {
		return nil, err
	}
	if f.repaired.guessed && slices.ContainsFunc(v.classes, func(name string) bool { return !locate.IsASCII(name) }) {
		guessedEncoding(problems, file)
	}
	v.image.Name = locate.Slashes(textfile.Trim(v.image.Name))
	declare(&v.image, size.Width, size.Height)
	return v, nil
}

func (v *vocFile) add(o vocObject) (reversed bool, err error) {
	name := textfile.Name(o.Name)
	difficult, ok := flag(o.Difficult)
	switch {
	case name == "" && len(o.Boxes) == 0: // some tools write an empty <object> for background
		return false, nil
	case name == "":
		return false, errors.New("an <object> has no <name>")
	case len(o.Boxes) == 0:
		return false, fmt.Errorf("the object %q has no <bndbox>", name)
	case !ok:
		return false, fmt.Errorf("<difficult> is %.40q, not 0 or 1", o.Difficult)
	}
	for _, b := range o.Boxes {
		corners, err := coordinates(b.X0, b.Y0, b.X1, b.Y1)
		if err != nil {
			return false, fmt.Errorf("a <bndbox> needs <xmin>, <ymin>, <xmax> and <ymax>: %w", err)
		}
		object := enclose(corners)
		object.Ignore = difficult
		reversed = reversed || corners[0] > corners[2] || corners[1] > corners[3]
		v.image.Objects, v.classes = append(v.image.Objects, object), append(v.classes, name)
	}
	return reversed, nil
}
