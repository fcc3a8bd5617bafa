package layout

import (
	"path/filepath"
	"strings"

	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/locate"
)

// annotationFiles returns the files of one kind in a folder, or else in its folder of annotations.
func (f *finder) annotationFiles(folder *locate.Folder, ext string, test func(file string) bool) []string {
	for _, dir := range append([]string{folder.Path}, f.subfolders(folder.Path, []string{"annotations", "labels"})...) {
		if files := matching(f.Disk.List(dir).WithExt(ext), test); len(files) > 0 {
			return files
		}
	}
	return nil
}

func (f *finder) cocoFolder(folder *locate.Folder) *plan {
	files := f.annotationFiles(folder, ".json", func(file string) bool {
		// A damaged file must give its own error, and not pass for a missing split.
		name := strings.ToLower(filepath.Base(file))
		return strings.HasPrefix(name, "instances_") || strings.HasSuffix(name, ".coco.json") ||
			isSplitFolder(locate.Stem(name)) && formats.IsDamagedJSON(file) || formats.IsCOCO(file)
	})
	// COCO itself ships captions and keypoints beside the boxes.
	if instances := matching(files, func(file string) bool { return strings.HasPrefix(filepath.Base(file), "instances_") }); len(instances) > 0 {
		files = instances
	}
	if len(files) == 0 {
		return nil
	}
	return &plan{COCO, func() (Splits, error) { return f.readSplits(files, f.readCOCO) }}
}

func (f *finder) cocoFile(file string) *plan {
	return &plan{COCO, func() (Splits, error) { return readEach(map[string]string{labels.Train: file}, f.readCOCO) }}
}

func (f *finder) readCOCO(_, file string) (*labels.Set, error) {
	set, err := f.COCO(f.ctx, file)
	if err == nil {
		set.FindIn(f.Disk, f.roots(filepath.Dir(file), splitHint(file)))
	}
	return set, err
}

// splitHint is the name by which an annotation file's image folder may be known: its own, or its folder's.
func splitHint(file string) string {
	if dir := baseOf(filepath.Dir(file)); splitOfPath(file) == "" && isSplitFolder(dir) {
		return dir
	}
	return locate.Stem(filepath.Base(file))
}

func (f *finder) cvatFolder(folder *locate.Folder) *plan {
	files := f.annotationFiles(folder, ".xml", func(file string) bool { return formats.XMLRoot(file) == formats.CVATRoot })
	switch len(files) {
	case 0:
		return nil
	case 1:
		return f.cvatFile(files[0])
	}
	return &plan{CVAT, func() (Splits, error) {
		return f.readSplits(files, func(_, file string) (*labels.Set, error) { return onlySplit(f.cvatFile(file), file) })
	}}
}

func (f *finder) cvatFile(file string) *plan {
	return &plan{CVAT, func() (Splits, error) {
		splits, err := f.CVAT(f.ctx, file)
		for split, set := range splits {
			if len(splits) == 1 && splitOfPath(splitHint(file)) != "" {
				split = splitHint(file)
			}
			set.FindIn(f.Disk, f.roots(filepath.Dir(file), split))
		}
		return splits, err
	}}
}
