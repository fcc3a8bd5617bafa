package data

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"goyolox/data/internal/audit"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/shard"
	"goyolox/internal/urls"
	"goyolox/internal/usage"
)

const (
	shardFormat = "webdataset"
	// holdOutBytes is the most of shards that is read through before step 1, to choose validation images.
	holdOutBytes = 16 << 30
)

func isShards(path string) bool {
	return shard.Is(path) || shard.IsPacked(path) || shard.OfIndex(path) != nil
}

// readShards opens a pattern or an index, which is one split, or the tars in a folder.
func readShards(ctx context.Context, config Config, flag, path string) (*Dataset, error) {
	origin := urls.Redact(path)
	var locations map[string][]string
	if shard.Is(path) {
		all, err := shard.Expand(path)
		if err != nil {
			return nil, usage.Errorf("%s: %.200s: %w", flag, origin, err)
		}
		locations = map[string][]string{labels.Train: all}
	} else if own := shard.OfIndex(path); own != nil {
		locations = map[string][]string{labels.Train: own}
	} else {
		locations = shard.InFolder(path)
	}
	d := &Dataset{format: shardFormat, splits: map[string]*split{}}
	for _, name := range labels.Splits {
		if len(locations[name]) > 0 {
			source, err := shard.Open(ctx, origin, locations[name], config.Log)
			if ctx.Err() != nil {
				return nil, ctx.Err()
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", flag, err)
			}
			d.splits[name] = &split{source: source, classes: labels.Names(source.Classes()), shards: source}
		}
	}
	return d, nil
}

// holdOutShards chooses the images that plain files would give. It returns no names if none can be spared.
func (d *Dataset) holdOutShards(ctx context.Context, whole *shard.Source) (train, val *split, names []string, err error) {
	set, err := whole.Labels(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	_, chosen := set.HoldOut()
	held := map[string]bool{}
	for _, im := range chosen.Images {
		names, held[im.File] = append(names, im.Name), true
	}
	part := func(isHeld bool) *split {
		source := whole.Subset(func(i int) bool { return held[set.Images[i].File] == isHeld })
		return &split{source: labels.Reindexed(source, labels.Names(source.Classes()), d.classes), classes: d.classes, shards: source}
	}
	return part(false), part(true), names, nil
}

// PackedSplit describes the shards of one split.
type PackedSplit struct {
	Pattern string `json:"pattern"` // a valid Config.Data
	Shards  int    `json:"shards"`
	Images  int    `json:"images"`
	Skipped int    `json:"skipped_images"` // unreadable, and left out
	Bytes   int64  `json:"bytes"`
}

// Pack writes each split into dir as WebDataset shards of that many images, with an index.
// It overwrites no shard, and after an error leaves none behind.
func (d *Dataset) Pack(ctx context.Context, dir string, shardImages int) (_ map[string]PackedSplit, err error) {
	if err := d.checkPackable(ctx, dir, shardImages); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, usage.Errorf("--out: %w", err)
	}
	var written []string
	defer func() {
		if err != nil {
			for _, file := range written {
				_ = os.Remove(file)
			}
		}
	}()
	splits := map[string]PackedSplit{}
	for _, name := range d.Splits() {
		p, err := shard.Pack(ctx, d.splits[name].files, dir, name, shardImages, d.config.Log)
		if written = append(written, p.Files...); err != nil {
			return nil, err
		}
		splits[name] = PackedSplit{Pattern: p.Pattern, Shards: p.Shards, Images: p.Images, Skipped: p.Skipped, Bytes: p.Bytes}
	}
	return splits, nil
}

func (d *Dataset) checkPackable(ctx context.Context, dir string, shardImages int) error {
	switch {
	case dir == "":
		return usage.Errorf("--out is required: give a folder for the shards")
	case urls.Is(dir):
		return usage.Errorf("--out: pack writes to a folder; copy that to %s afterwards", urls.Redact(dir))
	case shardImages < 1:
		return usage.Errorf("--shard-images is %d; give 1 or more", shardImages)
	}
	present := shard.InFolder(dir)
	for _, name := range d.Splits() {
		source := d.splits[name].files
		if source == nil {
			return usage.Errorf("the %s split is in shards already: give plain files", name)
		}
		if len(present[name]) > 0 {
			return usage.Errorf("--out: %s already holds %s shards, such as %s: remove them, or give another folder",
				dir, name, filepath.Base(present[name][0]))
		}
		if err := audit.Reachable(ctx, source); err != nil {
			return err
		}
	}
	return nil
}
