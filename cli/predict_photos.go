package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"goyolox/internal/draw"
	"goyolox/internal/imagefile"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
)

// photo is an image to predict on.
type photo struct {
	path  string
	drawn string // where its picture goes, if anywhere
}

func (p photo) load() (sample.Image, error) {
	content, err := imagefile.ReadFile(p.path)
	var decoded imagefile.Decoded
	if err == nil {
		decoded, err = imagefile.Decode(content, sample.Size{})
	}
	if err != nil {
		return sample.Image{}, fmt.Errorf("%w: %w", sample.ErrBad, err)
	}
	return decoded.Image, nil
}

func (p photo) draw(image sample.Image, boxes []draw.Box) error {
	if err := os.MkdirAll(filepath.Dir(p.drawn), 0o777); err != nil {
		return err
	}
	return draw.Save(p.drawn, draw.Labelled(image, boxes, 0))
}

// listPhotos expands folders, and gives each image a name of its own under out, unless that is empty.
func listPhotos(paths []string, out string) ([]photo, error) {
	if len(paths) == 0 {
		return nil, usage.Errorf("give the images or folders to predict on")
	}
	var photos []photo
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, usage.Errorf("cannot read the image or folder: %w", err)
		}
		if !info.IsDir() {
			photos = append(photos, photo{path, filepath.Base(path)})
			continue
		}
		names, err := imagesUnder(path, "", map[string]bool{})
		if err != nil {
			return nil, usage.Mark(err)
		}
		if out != "" && !sameFile(out, path) {
			inOut := resolved(out) + string(filepath.Separator)
			names = slices.DeleteFunc(names, func(name string) bool { // the pictures of an earlier run
				file := filepath.Join(path, name)
				return strings.HasPrefix(resolved(file), inOut) && pictureOutput.matches(file)
			})
		}
		if len(names) == 0 {
			return nil, usage.Errorf("there are no images in %s", path)
		}
		for _, name := range names {
			photos = append(photos, photo{filepath.Join(path, name), name})
		}
	}
	return photos, placePictures(photos, out)
}

// imagesUnder lists the images in and below root/folder, relative to root. It follows links, and leaves out hidden files.
func imagesUnder(root, folder string, visited map[string]bool) (names []string, err error) {
	visited[resolved(filepath.Join(root, folder))] = true
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		switch info, err := os.Stat(filepath.Join(root, name)); {
		case strings.HasPrefix(entry.Name(), "."):
		case err != nil || !info.IsDir():
			if imagefile.HasExtension(name) {
				names = append(names, name)
			}
		case !visited[resolved(filepath.Join(root, name))]:
			below, err := imagesUnder(root, name, visited)
			if err != nil {
				return nil, err
			}
			names = append(names, below...)
		}
	}
	return names, nil
}

// placePictures turns the names that the pictures would like into distinct paths under out, none of them an input's.
func placePictures(photos []photo, out string) error {
	if out == "" {
		for i := range photos {
			photos[i].drawn = ""
		}
		return nil
	}
	inputs, taken := map[string]bool{}, map[string]bool{}
	for _, p := range photos {
		inputs[resolved(p.path)] = true
	}
	for i, p := range photos {
		if draw.CheckName(p.drawn) != nil {
			p.drawn += ".jpg"
		}
		name, extension := p.drawn, filepath.Ext(p.drawn)
		for n := 2; taken[strings.ToLower(name)]; n++ { // some file systems ignore case
			name = fmt.Sprint(strings.TrimSuffix(p.drawn, extension), "-", n, extension)
		}
		taken[strings.ToLower(name)] = true
		if photos[i].drawn = filepath.Join(out, name); inputs[resolved(photos[i].drawn)] {
			return usage.Errorf("--out %s would draw over the image %s; choose another folder", out, photos[i].drawn)
		}
		if err := pictureOutput.checkReplaceable("--out", photos[i].drawn); err != nil {
			return err
		}
	}
	return nil
}

// resolved is one spelling for all the paths of a file, which need not exist.
func resolved(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
