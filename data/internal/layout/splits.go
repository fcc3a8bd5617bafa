package layout

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"goyolox/data/internal/labels"
	"goyolox/data/internal/locate"
)

// splitFolderName matches train, Valid, val2017, test_set and the like, and not every name with "test" in it.
var splitFolderName = regexp.MustCompile(`(?i)^(train(ing)?|val(id(ation)?)?|test(ing)?)[-_ ]?(\d*|set|data|split|images|labels)$`)

func isSplitFolder(name string) bool { return splitFolderName.MatchString(name) }

func splitOfPath(path string) string { return labels.SplitOf(locate.Stem(filepath.Base(path))) }

// bySplit assigns files or folders to splits by their names. One whose name tells nothing is
// for training if no other is, and is otherwise left out.
func (f *finder) bySplit(paths []string) (map[string]string, error) {
	grouped := map[string][]string{}
	for _, path := range paths {
		grouped[splitOfPath(path)] = append(grouped[splitOfPath(path)], path)
	}
	if len(grouped[labels.Train]) == 0 {
		grouped[labels.Train], grouped[""] = grouped[""], nil
	}
	for _, path := range grouped[""] {
		f.Problems.Addf(labels.Ignored, path, "its name says neither train, val nor test, so it is not read")
	}
	chosen := map[string]string{}
	for _, split := range labels.Splits {
		switch candidates := grouped[split]; len(candidates) {
		case 0:
		case 1:
			chosen[split] = candidates[0]
		default:
			return nil, fmt.Errorf("the %s split could be any of %s: give one with --data, and another with --val",
				split, strings.Join(candidates, ", "))
		}
	}
	return chosen, nil
}

// readSplits assigns paths to splits and reads each.
func (f *finder) readSplits(paths []string, read func(split, path string) (*labels.Set, error)) (Splits, error) {
	chosen, err := f.bySplit(paths)
	if err != nil {
		return nil, err
	}
	return readEach(chosen, read)
}

func readEach[T any](chosen map[string]T, read func(split string, from T) (*labels.Set, error)) (Splits, error) {
	splits := Splits{}
	for _, split := range labels.Splits {
		if from, ok := chosen[split]; ok {
			set, err := read(split, from)
			if err != nil {
				return nil, err
			}
			if set != nil {
				splits[split] = set
			}
		}
	}
	return splits, nil
}

// splitDirs returns a folder's subfolders that are named for splits.
func splitDirs(folder *locate.Folder) []string {
	var dirs []string
	for _, name := range folder.Dirs {
		if isSplitFolder(name) {
			dirs = append(dirs, folder.Join(name))
		}
	}
	return dirs
}

// outsideSplits returns the folder itself and those of its subfolders that are no split's, if they hold labelled images.
func outsideSplits(folder *locate.Folder, holds func(dir string) bool) []string {
	dirs := []string{folder.Path}
	for _, name := range folder.Dirs {
		if !isSplitFolder(name) {
			dirs = append(dirs, folder.Join(name))
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !holds(dir) })
}

// withTrain adds to the splits' folders the others that may be for training, if no split is. It reports the rest.
func (f *finder) withTrain(splits, others []string) []string {
	hasTrain := slices.ContainsFunc(splits, func(dir string) bool { return splitOfPath(dir) == labels.Train })
	for _, dir := range others {
		if split := splitOfPath(dir); !hasTrain && (split == "" || split == labels.Train) {
			splits = append(splits, dir)
		} else {
			f.reportLeftOut(dir)
		}
	}
	return splits
}

func (f *finder) reportLeftOut(dirs ...string) {
	for _, dir := range dirs {
		f.Problems.Addf(labels.Ignored, dir, "it has labelled images that are in no split's folder, so they are not read: move them into one")
	}
}

// rootsUnder lists the folders at and below base where the images of an annotation file may be: first
// those named like the file or for its split, and base last. name is the file's stem, or the split.
func (f *finder) rootsUnder(base, name string) []string {
	var exact, bySplit, plain []string
	for _, dir := range append(f.subfolders(base, imageFolders), base) {
		folder := f.Disk.List(dir)
		for _, sub := range folder.Dirs {
			inside := func() []string { return append(f.subfolders(folder.Join(sub), imageFolders), folder.Join(sub)) }
			if split := labels.SplitOf(name); strings.HasSuffix("_"+strings.ToLower(name), "_"+strings.ToLower(sub)) {
				exact = append(exact, inside()...)
			} else if split != "" && labels.SplitOf(sub) == split {
				bySplit = append(bySplit, inside()...)
			}
		}
		plain = append(plain, dir)
	}
	return slices.Concat(exact, bySplit, plain)
}

// roots lists where the images of an annotation file in dir may be.
func (f *finder) roots(dir, name string) locate.Roots {
	roots := locate.Roots{Guessed: slices.Concat([]string{dir}, f.rootsUnder(dir, name), f.rootsUnder(parentOf(dir), name))}
	if f.images != "" {
		roots.Given = f.rootsUnder(f.images, name)
	}
	return roots
}

// subfolders returns the paths of those of the named subfolders that exist.
func (f *finder) subfolders(dir string, names []string) []string {
	var dirs []string
	for _, name := range names {
		if sub := f.Disk.List(dir).Dir(name); sub != "" {
			dirs = append(dirs, sub)
		}
	}
	return dirs
}
