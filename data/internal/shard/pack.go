package shard

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"goyolox/data/internal/files"
	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/storage"
	"goyolox/internal/atomicfile"
	"goyolox/internal/order"
	"goyolox/internal/sample"
	"goyolox/internal/usage"
)

// Packed describes the shards of one split.
type Packed struct {
	Pattern                 string
	Shards, Images, Skipped int
	Bytes                   int64
	// Files are all that was written, also after an error.
	Files []string
}

// Pack writes source into dir as SPLIT-0000.tar and so on, and then SPLIT-index.json. Images are copied as they are,
// with labels in their upright pixels. Unreadable ones are left out, up to a tenth. The same data gives the same bytes.
func Pack(ctx context.Context, source *files.Source, dir, split string, shardImages int, log *slog.Logger) (Packed, error) {
	count := (source.Len()-1)/shardImages + 1
	if count > MaxShards {
		return Packed{}, usage.Errorf("--shard-images %d makes %d shards, and the limit is %d: raise it", shardImages, count, MaxShards)
	}
	digits := max(4, len(strconv.Itoa(count-1)))
	packed := Packed{Shards: count, Pattern: filepath.Join(dir, fmt.Sprintf("%s-{%0*d..%0*d}.tar", split, digits, 0, digits, count-1))}
	for n := range count {
		packed.Files = append(packed.Files, filepath.Join(dir, fmt.Sprintf("%s-%0*d.tar", split, digits, n)))
	}
	store, err := storage.New(log)
	if err != nil {
		return packed, err
	}
	p := packer{source: source, store: store, log: log, shuffle: split == labels.Train}
	for _, c := range source.Set.Classes {
		p.categories = append(p.categories, category{ID: id(c.ID), Name: c.Name})
	}
	x := index{Version: formatVersion, Categories: p.categories, Shards: make([]listing, count)}
	err = formats.Parallel(ctx, count, func(n int) (err error) {
		x.Shards[n], err = p.shard(ctx, packed.Files[n], n*shardImages, min(shardImages, source.Len()-n*shardImages))
		return err
	})
	if err != nil {
		return packed, err
	}
	for _, shard := range x.Shards {
		packed.Bytes += shard.Bytes
	}
	packed.Skipped = int(p.skipped.Load())
	packed.Images = source.Len() - packed.Skipped
	where, _ := locateIndex(packed.Files[0])
	packed.Files = append(packed.Files, where)
	return packed, atomicfile.Write(where, func(w io.Writer) error { return json.NewEncoder(w).Encode(x) })
}

type packer struct {
	source     *files.Source
	store      *storage.Store
	log        *slog.Logger
	shuffle    bool
	categories []category
	skipped    atomic.Int64
}

// shard writes n images and lists them by a scan, so that the index cannot differ from what a reader would find without it.
func (p *packer) shard(ctx context.Context, path string, first, n int) (listing, error) {
	var refusal error
	err := atomicfile.Write(path, func(w io.Writer) error {
		archive := tar.NewWriter(w)
		categories := p.categories
		for i := first; i < first+n; i++ {
			switch err := p.sample(ctx, archive, i, categories); {
			case err == nil:
				categories = nil
			case !errors.Is(err, sample.ErrBad):
				return err
			case 10*p.skipped.Add(1) > int64(max(p.source.Len(), 10)):
				refusal = usage.Errorf("over a tenth of the images of %s cannot be read, such as %w; `goyolox check` lists them", p.source.Set.Origin, err)
				return refusal
			default:
				p.log.Warn(fmt.Sprintf("Leaving out %v.", err))
			}
		}
		return archive.Close()
	})
	if err != nil {
		return listing{}, cmp.Or(refusal, err)
	}
	object, err := p.store.Object(path)
	if err != nil {
		return listing{}, err
	}
	x, err := scan(ctx, object, filepath.Base(path))
	if err != nil {
		return listing{}, fmt.Errorf("%s: %w", path, err)
	}
	return x.Shards[0], nil
}

func (p *packer) sample(ctx context.Context, archive *tar.Writer, i int, categories []category) error {
	if p.shuffle {
		i = order.Permute(order.Key(0), p.source.Len(), i)
	}
	file, decoded, err := p.source.Decode(ctx, i, sample.Size{Height: 1, Width: 1})
	if err != nil {
		return err
	}
	im := &p.source.Set.Images[i]
	side := sidecar{
		Version: formatVersion, ID: id(im.ID), FileName: im.Name, Width: number(decoded.Width), Height: number(decoded.Height),
		Categories: categories, Annotations: []annotation{},
	}
	for _, o := range p.source.Upright(i, decoded.Info) {
		class := p.categories[o.Class]
		a := annotation{
			Box: []number{number(o.X), number(o.Y), number(o.W), number(o.H)}, Area: new(number(o.Area)),
			CategoryID: class.ID, Category: id(labels.StringID(class.Name)),
		}
		if o.Crowd {
			a.Crowd = 1
		}
		if o.Ignore {
			a.Difficult = 1
		}
		side.Annotations = append(side.Annotations, a)
	}
	text, err := json.Marshal(side)
	if err != nil {
		return fmt.Errorf("the labels of %s: %w", im.Path(), err)
	}
	extension := decoded.Format
	if extension == "jpeg" {
		extension = "jpg"
	}
	// Keys are numbers, since WebDataset would end one at the first dot of a name.
	if err := addFile(archive, fmt.Sprintf("%09d.%s", i, extension), file); err != nil {
		return err
	}
	return addFile(archive, fmt.Sprintf("%09d.json", i), text)
}

func addFile(archive *tar.Writer, name string, content []byte) error {
	err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644, ModTime: time.Unix(0, 0)})
	if err == nil {
		_, err = archive.Write(content)
	}
	return err
}
