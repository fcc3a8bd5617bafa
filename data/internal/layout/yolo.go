package layout

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/locate"
	"goyolox/internal/imagefile"
)

// yoloFolder recognises images with text labels, beside them or in a parallel folder.
func (f *finder) yoloFolder(folder *locate.Folder) *plan { return f.yoloFolderNamed(folder, nil) }

// yoloFolderNamed looks for the class names nearby if it is given none.
func (f *finder) yoloFolderNamed(folder *locate.Folder, names *formats.Names) *plan {
	root := folder.Path
	imageDir, labelDir := folder.Dir(imageFolders...), folder.Dir("labels", "label", "annotations")
	switch {
	case f.images != "" && (labelDir != "" || imageDir == ""):
		imageDir, labelDir = f.images, cmp.Or(labelDir, root)
	case imageDir == "" || !f.holdsYOLO(imageDir, cmp.Or(labelDir, imageDir), true):
		imageDir, labelDir = root, cmp.Or(labelDir, f.labelDirOf(root))
	default:
		labelDir = cmp.Or(labelDir, imageDir)
	}
	// Subfolders of the dataset's own folder are splits or other datasets, and not more of its images.
	own := imageDir == root && labelDir == root
	if !f.holdsYOLO(imageDir, labelDir, !own && labelDir != root) {
		return nil
	}
	read := func(imageDir, labelDir string) (*labels.Set, error) {
		if names == nil {
			found, err := f.namesNear(root, labelDir, parentOf(labelDir), imageDir, parentOf(root), parentOf(parentOf(root)))
			if err != nil {
				return nil, err
			}
			names = &found
		}
		images, err := f.imagesIn(imageDir, labelDir)
		if own {
			images = slices.DeleteFunc(images, func(im formats.YOLOImage) bool { return strings.Contains(im.Name, "/") })
		}
		if err != nil {
			return nil, err
		}
		return f.YOLO(f.ctx, labelDir, images, *names)
	}
	return &plan{YOLO, func() (Splits, error) {
		if dirs := splitDirs(f.Disk.List(imageDir)); len(dirs) > 0 && !own {
			return f.readSplits(dirs, func(_, dir string) (*labels.Set, error) {
				return read(dir, f.parallelDir(labelDir, filepath.Base(dir)))
			})
		}
		set, err := read(imageDir, labelDir)
		return Splits{labels.Train: set}, err
	}}
}

// parallelDir returns the subfolder of labelDir for a subfolder of the images. Labels may also lie all in one folder.
func (f *finder) parallelDir(labelDir, sub string) string {
	if dir := f.Disk.Descend(labelDir, sub); dir != "" {
		return dir
	}
	for _, dir := range splitDirs(f.Disk.List(labelDir)) {
		if isSplitFolder(sub) && splitOfPath(dir) == splitOfPath(sub) {
			return dir
		}
	}
	if isSplitFolder(sub) {
		return labelDir
	}
	return filepath.Join(labelDir, sub)
}

// holdsYOLO reports whether an image in imageDir, or with deep in one of its subfolders, has a label file.
func (f *finder) holdsYOLO(imageDir, labelDir string, deep bool) bool {
	images := f.Disk.List(imageDir)
	if slices.ContainsFunc(f.Disk.List(labelDir).Files, formats.IsText) {
		for _, name := range images.Files {
			if imagefile.HasExtension(name) {
				if file, _ := f.LabelFile(formats.YOLOImage{Path: images.Join(name), LabelDir: labelDir}); file != "" {
					return true
				}
			}
		}
	}
	return deep && slices.ContainsFunc(images.Dirs, func(sub string) bool {
		return f.holdsYOLO(images.Join(sub), f.parallelDir(labelDir, sub), isSplitFolder(sub) && !isSplitFolder(baseOf(imageDir)))
	})
}

// labelDirOf applies YOLO's rule: the last images/ in a path becomes labels/. Failing that, labels lie beside the images.
func (f *finder) labelDirOf(imageDir string) string {
	if known, ok := f.labelDirs.Load(imageDir); ok {
		return known.(string)
	}
	found, below := imageDir, ""
	for dir := imageDir; baseOf(dir) != string(filepath.Separator); dir = parentOf(dir) {
		if isOneOf(baseOf(dir), imageFolders[:2]) {
			if twin := f.Disk.List(parentOf(dir)).Dir("labels"); twin != "" {
				found = cmp.Or(f.Disk.Descend(twin, below), imageDir)
			}
			break
		}
		below = path.Join(baseOf(dir), below)
	}
	f.labelDirs.Store(imageDir, found)
	return found
}

// imagesIn lists the images in and below imageDir, and reports the label files that belong to none.
// With no labelDir, YOLO's rule finds the labels.
func (f *finder) imagesIn(imageDir, labelDir string) ([]formats.YOLOImage, error) {
	names, err := f.Disk.Walk(imageDir, imagefile.HasExtension)
	images := make([]formats.YOLOImage, len(names))
	dirs := map[string]string{} // subfolder ▸ its labels
	for i, name := range names {
		sub := path.Dir(name)
		if _, known := dirs[sub]; !known {
			dirs[sub] = f.labelDirOf(filepath.Join(imageDir, sub))
			if labelDir != "" {
				dirs[sub] = f.parallelDir(labelDir, sub)
			}
			f.reportOrphans(filepath.Join(imageDir, sub), dirs[sub])
		}
		images[i] = formats.YOLOImage{Name: name, Path: filepath.Join(imageDir, name), LabelDir: dirs[sub]}
	}
	return images, err
}

func (f *finder) reportOrphans(imageDir, labelDir string) {
	if isSplitFolder(baseOf(imageDir)) && !isSplitFolder(baseOf(labelDir)) {
		return // the splits share these labels
	}
	folder, images := f.Disk.List(labelDir), f.Disk.List(imageDir)
	for _, name := range folder.Files {
		stem := locate.Stem(name)
		isOther := isNamesFile(name) || isSplitFolder(stem) || strings.HasPrefix(strings.ToLower(name), "readme")
		if formats.IsText(name) && !isOther && images.Image(stem) == "" {
			f.Problems.Addf(labels.NoImage, folder.Join(name), "there is no image of that name in %s", imageDir)
		}
	}
}
