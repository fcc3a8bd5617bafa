// Package layout works out what kind of dataset a path holds, and reads it.
package layout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/locate"
	"goyolox/internal/imagefile"
)

// The names of the formats.
const (
	COCO = "coco"
	YOLO = "yolo"
	VOC  = "voc"
	CVAT = "cvat"
)

// ErrNoLabels is wrapped by the error for a folder in which no dataset was found.
var ErrNoLabels = errors.New("found no labels")

const (
	// searchDepth is how far below the given folder a dataset is looked for. Archives add a level or two.
	searchDepth = 3
	// sniffLimit is how many files of one kind are opened in a folder to tell its format.
	sniffLimit = 64
)

// The usual names of the folders, likeliest first.
var (
	imageFolders = []string{"images", "JPEGImages", "imgs", "img", "image", "obj_train_data", "data"}
	labelFolders = []string{"Annotations", "labels", "annotation", "label", "xmls", "xml", "anns", "ann"}
)

// Dataset is what was read. Each split has its own classes so far.
type Dataset struct {
	Format   string
	Splits   Splits
	Problems labels.Problems
}

// Splits maps the names of splits to their labels.
type Splits = map[string]*labels.Set

// plan is a dataset that has been recognised and not yet read.
type plan struct {
	format string
	read   func() (Splits, error)
}

type finder struct {
	formats.Reader
	ctx    context.Context
	images string // --images

	entered   map[string]bool // the folders whose splits are being looked into
	labelDirs sync.Map        // folder of images ▸ folder of their YOLO labels
}

// Read reads the dataset at a file or folder. images, if given, is where the image names resolve.
func Read(ctx context.Context, path, images string) (*Dataset, error) {
	f := &finder{Reader: formats.Reader{Disk: new(locate.Disk)}, ctx: ctx, images: images, entered: map[string]bool{}}
	stat, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist", path)
	} else if err != nil {
		return nil, err
	}
	var p *plan
	if path = filepath.Clean(path); stat.IsDir() {
		p, err = f.search(path)
	} else {
		p, err = f.file(path)
	}
	if err != nil {
		return nil, err
	}
	splits, err := p.read()
	if err != nil {
		return nil, err
	}
	return &Dataset{Format: p.format, Splits: splits, Problems: f.Problems}, nil
}

func (f *finder) file(file string) (*plan, error) {
	dir, ext := filepath.Dir(file), locate.Ext(file)
	switch {
	case ext == ".json":
		return f.cocoFile(file), nil
	case ext == ".xml" && formats.XMLRoot(file) == formats.CVATRoot:
		return f.cvatFile(file), nil
	case ext == ".xml":
		return f.vocFile(file), nil
	case ext == ".yaml" || ext == ".yml":
		return f.yoloConfig(file, f.YAML), nil
	case ext == ".data":
		return f.yoloConfig(file, f.Darknet), nil
	case isNamesFile(file):
		if isOneOf(baseOf(dir), labelFolders) {
			dir = parentOf(dir)
		}
		return f.search(dir)
	case ext == ".txt" && strings.EqualFold(baseOf(parentOf(dir)), "ImageSets"):
		return f.vocList(file), nil
	case ext == ".txt" || ext == ".list":
		return f.yoloLists(dir, map[string][]string{labels.Train: {filepath.Base(file)}}), nil
	case isOneOf(ext, []string{".zip", ".rar", ".7z", ".gz", ".xz", ".bz2"}):
		return nil, fmt.Errorf("%s is an archive: unpack it, and give the folder", file)
	case imagefile.HasExtension(file):
		return nil, fmt.Errorf("%s is one image: give the dataset's folder or its annotation file", file)
	case formats.IsCOCO(file):
		return f.cocoFile(file), nil
	}
	return nil, fmt.Errorf("%s is not COCO JSON, a data.yaml, a Darknet list, or VOC or CVAT XML", file)
}

// search takes the folder itself if it is a dataset, else the only dataset below it.
func (f *finder) search(dir string) (*plan, error) {
	if err := f.Disk.List(dir).Err; err != nil {
		return nil, err
	}
	var found []string
	var only *plan
	level := []string{dir}
	for range searchDepth + 1 {
		var below []string
		for _, candidate := range level {
			if err := f.ctx.Err(); err != nil {
				return nil, err
			}
			if p := f.folder(candidate); p != nil {
				found, only = append(found, fmt.Sprintf("%s (%s)", candidate, p.format)), p
				continue
			}
			folder := f.Disk.List(candidate)
			for _, name := range folder.Dirs {
				below = append(below, folder.Join(name))
			}
		}
		level = below
	}
	switch len(found) {
	case 0:
		if damaged := f.damagedFiles(f.Disk.List(dir)); len(damaged) > 0 {
			return f.file(damaged[0]) // whose error says more
		}
		return nil, fmt.Errorf("%w in %s: expected COCO JSON, YOLO text files, or Pascal VOC or CVAT XML", ErrNoLabels, dir)
	case 1:
		return only, nil
	}
	return nil, fmt.Errorf("%s holds %d datasets; give one of them: %s", dir, len(found), strings.Join(found, ", "))
}

// damagedFiles returns JSON and XML files that break off before their kind can be told.
func (f *finder) damagedFiles(folder *locate.Folder) []string {
	return append(f.annotationFiles(folder, ".json", formats.IsDamagedJSON),
		f.annotationFiles(folder, ".xml", func(file string) bool { return formats.XMLRoot(file) == "" })...)
}

// folder recognises a dataset by the folder's own entries. It may return nil.
func (f *finder) folder(dir string) *plan {
	folder := f.Disk.List(dir)
	for _, recognise := range []func(*locate.Folder) *plan{
		f.configFolder, f.cocoFolder, f.cvatFolder, f.vocFolder, f.listFolder, f.yoloFolder, f.splitFolders,
	} {
		if p := recognise(folder); p != nil {
			return p
		}
	}
	return nil
}

// splitFolders recognises train/, valid/ and test/ that are each a dataset.
func (f *finder) splitFolders(folder *locate.Folder) *plan {
	target, _ := filepath.EvalSymlinks(folder.Path)
	if target, _ = filepath.Abs(target); f.entered[target] { // a link leads back up
		return nil
	}
	f.entered[target] = true
	defer delete(f.entered, target)

	var dirs, unlabelled []string
	plans := map[string]*plan{}
	for _, dir := range splitDirs(folder) {
		if plans[dir] = f.folder(dir); plans[dir] != nil {
			dirs = append(dirs, dir)
		} else if f.Disk.List(dir).Dir(imageFolders...) != "" || slices.ContainsFunc(f.Disk.List(dir).Files, imagefile.HasExtension) {
			unlabelled = append(unlabelled, dir)
		}
	}
	if len(dirs) == 0 {
		return nil
	}
	return &plan{plans[dirs[0]].format, func() (Splits, error) {
		for _, dir := range unlabelled {
			f.Problems.Addf(labels.MissingSplit, dir, "this folder has no labels, and is left out")
		}
		f.reportLeftOut(outsideSplits(folder, func(dir string) bool { return dir != folder.Path && f.folder(dir) != nil })...)
		return f.readSplits(dirs, func(_, dir string) (*labels.Set, error) { return onlySplit(plans[dir], dir) })
	}}
}

// onlySplit reads a dataset that serves as one split of another.
func onlySplit(p *plan, path string) (*labels.Set, error) {
	splits, err := p.read()
	if err != nil {
		return nil, err
	}
	if len(splits) != 1 {
		return nil, fmt.Errorf("%s has splits of its own: give it as --data", path)
	}
	return slices.Collect(maps.Values(splits))[0], nil
}

func isOneOf(name string, names []string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

// parentOf and baseOf also work on "." and "..".
func parentOf(dir string) string { return filepath.Join(dir, "..") }

func baseOf(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return filepath.Base(dir)
}

// matching returns those of a folder's first few files of one kind that pass a test.
func matching(files []string, test func(file string) bool) []string {
	return slices.DeleteFunc(slices.Clone(files[:min(len(files), sniffLimit)]), func(file string) bool { return !test(file) })
}
