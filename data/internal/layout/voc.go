package layout

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/locate"
	"goyolox/internal/imagefile"
)

func isXML(name string) bool { return locate.Ext(name) == ".xml" }

func (f *finder) holdsVOC(dir string) bool {
	files := f.Disk.List(dir).WithExt(".xml")
	return slices.ContainsFunc(files[:min(len(files), sniffLimit)], func(file string) bool { return formats.XMLRoot(file) == formats.VOCRoot })
}

// vocFolder recognises XML files in a folder of labels, beside the images, or in subfolders of either.
func (f *finder) vocFolder(folder *locate.Folder) *plan {
	root := folder.Path
	names := labelFolders
	if f.images == "" && folder.Dir(imageFolders...) == "" && !slices.ContainsFunc(folder.Files, imagefile.HasExtension) {
		names = names[:2] // with no images beside it, xml/ is likelier one export among several
	}
	for _, dir := range slices.Concat(f.subfolders(root, names), []string{root}, f.subfolders(root, imageFolders[:2])) {
		inner := f.Disk.List(dir)
		if dirs := matching(splitDirs(inner), f.holdsVOC); len(dirs) > 0 && dir != root {
			return &plan{VOC, func() (Splits, error) {
				return f.readSplits(f.withTrain(dirs, outsideSplits(inner, f.holdsVOC)), func(_, dir string) (*labels.Set, error) {
					return f.readVOCFolder(root, dir, dir != inner.Path)
				})
			}}
		}
		nested := dir != root && len(inner.Dirs) > 0 && f.holdsVOC(inner.Join(inner.Dirs[0]))
		if f.holdsVOC(dir) || nested {
			return &plan{VOC, func() (Splits, error) { return f.readVOCDataset(root, dir) }}
		}
	}
	return nil
}

func (f *finder) readVOCDataset(root, dir string) (Splits, error) {
	lists := map[string]string{}
	if sets := f.Disk.List(root).Dir("ImageSets"); sets != "" {
		main := f.Disk.List(cmp.Or(f.Disk.List(sets).Dir("Main"), sets))
		for split, names := range map[string][]string{
			labels.Train: {"train.txt", "trainval.txt"},
			labels.Val:   {"val.txt", "valid.txt", "validation.txt"},
			labels.Test:  {"test.txt"},
		} {
			if file := main.File(names...); file != "" {
				lists[split] = file
			}
		}
	}
	if len(lists) == 0 {
		set, err := f.readVOCFolder(root, dir, dir != root)
		return Splits{labels.Train: set}, err
	}
	files, err := f.Disk.Walk(dir, isXML)
	if err != nil {
		return nil, err
	}
	listed := map[string][]string{}
	for _, split := range labels.Splits {
		if lists[split] == "" {
			continue
		}
		if listed[split], err = f.listedXML(lists[split], files); err != nil {
			return nil, err
		}
	}
	// trainval.txt includes the validation images, and with no list training has all that are left.
	if train := lists[labels.Train]; train == "" {
		listed[labels.Train] = without(files, listed[labels.Val], listed[labels.Test])
	} else if splitOfPath(train) == "" {
		listed[labels.Train] = without(listed[labels.Train], listed[labels.Val])
	}
	return readEach(listed, func(_ string, files []string) (*labels.Set, error) {
		if len(files) == 0 {
			return nil, nil
		}
		return f.VOC(f.ctx, dir, files, f.vocImageDirs(root, dir))
	})
}

func without(files []string, others ...[]string) []string {
	taken := map[string]bool{}
	for _, file := range slices.Concat(others...) {
		taken[file] = true
	}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return taken[file] })
}

// listedXML returns those of files that an ImageSets list names: by stem, or by the name or path of the image.
func (f *finder) listedXML(list string, files []string) ([]string, error) {
	entries, err := f.List(list)
	byStem := make(map[string]string, len(files))
	for _, file := range files {
		byStem[locate.Stem(file)] = file
	}
	var listed []string
	for _, entry := range entries {
		// A list for one class follows each name with 1, 0 or -1.
		first, _, _ := strings.Cut(strings.ReplaceAll(entry, "\t", " "), " ")
		file := ""
		for _, name := range []string{entry, first} {
			for tail := range locate.Tails(name) {
				file = cmp.Or(file, byStem[tail])
				if imagefile.HasExtension(tail) || isXML(tail) {
					file = cmp.Or(file, byStem[locate.Stem(tail)])
				}
			}
		}
		if file == "" {
			f.Problems.Addf(labels.NoLabels, list, "%s has no XML file, and is left out", entry)
		} else {
			listed = append(listed, file)
		}
	}
	switch split := splitOfPath(list); {
	case err != nil || len(listed) > 0 || split == labels.Test: // VOC's own test images have no labels
	case len(entries) > 0:
		err = fmt.Errorf("%s: no name in it, such as %q, has an XML file", list, entries[0])
	case split != labels.Val:
		err = fmt.Errorf("%s is empty: list the images in it, one a line", list)
	}
	return listed, err
}

func (f *finder) readVOCFolder(root, dir string, recurse bool) (*labels.Set, error) {
	files := slices.DeleteFunc(slices.Clone(f.Disk.List(dir).Files), func(name string) bool { return !isXML(name) })
	if recurse {
		var err error
		if files, err = f.Disk.Walk(dir, isXML); err != nil {
			return nil, err
		}
	}
	set, err := f.VOC(f.ctx, dir, files, f.vocImageDirs(root, dir))
	if err != nil || len(set.Images) == 0 || f.images != "" {
		return set, err
	}
	labelled := make(map[string]bool, len(set.Images))
	for _, im := range set.Images {
		labelled[im.File] = true
	}
	images := f.Disk.List(filepath.Dir(set.Images[0].File))
	for _, name := range images.Files {
		if imagefile.HasExtension(name) && !labelled[images.Join(name)] && f.Disk.List(dir).WithStem(locate.Stem(name), isXML) == "" {
			f.Problems.Addf(labels.NoLabels, images.Join(name), "there is no XML file, so the image is left out")
		}
	}
	return set, nil
}

// vocImageDirs lists where the images of the XML files in dir may be.
func (f *finder) vocImageDirs(root, dir string) []string {
	name := baseOf(dir)
	if f.images != "" {
		return append(f.rootsUnder(f.images, name), dir)
	}
	if dir == root && isOneOf(name, labelFolders) {
		root = parentOf(root)
	}
	dirs := f.rootsUnder(root, name)
	if slices.ContainsFunc(f.Disk.List(dir).Files, imagefile.HasExtension) {
		return append([]string{dir}, dirs...)
	}
	// Of the candidates, name first one that has images, since a missing image is reported there.
	if i := slices.IndexFunc(dirs, func(d string) bool { return slices.ContainsFunc(f.Disk.List(d).Files, imagefile.HasExtension) }); i > 0 {
		dirs[0], dirs[i] = dirs[i], dirs[0]
	}
	return dirs
}

// vocFile is a dataset of one image.
func (f *finder) vocFile(file string) *plan {
	dir := filepath.Dir(file)
	return &plan{VOC, func() (Splits, error) {
		set, err := f.VOC(f.ctx, dir, []string{filepath.Base(file)}, f.vocImageDirs(dir, dir))
		return Splits{labels.Train: set}, err
	}}
}

// vocList is the dataset of one list in ROOT/ImageSets/Main.
func (f *finder) vocList(list string) *plan {
	root := parentOf(parentOf(filepath.Dir(list)))
	return &plan{VOC, func() (Splits, error) {
		dir := f.Disk.List(root).Dir(labelFolders...)
		if dir == "" {
			return nil, fmt.Errorf("%s lists a VOC split, but there is no folder %s", list, filepath.Join(root, "Annotations"))
		}
		files, err := f.Disk.Walk(dir, isXML)
		if err == nil {
			files, err = f.listedXML(list, files)
		}
		if err != nil {
			return nil, err
		}
		set, err := f.VOC(f.ctx, dir, files, f.vocImageDirs(root, dir))
		return Splits{labels.Train: set}, err
	}}
}
