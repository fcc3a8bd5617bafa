// Package files serves a split whose images are plain files.
package files

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"sync"
	"sync/atomic"

	"goyolox/data/internal/formats"
	"goyolox/data/internal/labels"
	"goyolox/internal/imagefile"
	"goyolox/internal/order"
	"goyolox/internal/sample"
)

// Source is a sample.Source. Its Set must not change once it is in use.
type Source struct {
	Set *labels.Set

	log      *slog.Logger
	measured bool
	warned   sync.Map               // the kinds of size mismatch that were logged
	anchor   atomic.Pointer[string] // the folder of an image that was read
}

// New returns a source whose Truth trusts the sizes that the labels declare.
func New(set *labels.Set, log *slog.Logger) *Source { return &Source{Set: set, log: log} }

// Measured returns a source whose Truth reads every image's header, so that it is
// in the pixels that Load returns even where the labels declare another size.
func (s *Source) Measured() *Source { return &Source{Set: s.Set, log: s.log, measured: true} }

// Len is the number of images.
func (s *Source) Len() int { return len(s.Set.Images) }

// Name is the image's path.
func (s *Source) Name(i int) string { return s.Set.Images[i].Path() }

// Order is a new shuffle each epoch.
func (s *Source) Order(seed uint64, lanes int) sample.Order { return order.New(seed, s.Len(), lanes) }

// MaxBoxes is the number of boxes in the fullest image.
func (s *Source) MaxBoxes() int {
	most := 0
	for _, im := range s.Set.Images {
		count := 0
		for _, o := range im.Objects {
			if labels.Trainable(o) {
				count++
			}
		}
		most = max(most, count)
	}
	return most
}

// Fingerprint hashes the classes and each image's name, declared size and objects.
func (s *Source) Fingerprint() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", labels.Names(s.Set.Classes))
	var b []byte
	for _, im := range s.Set.Images {
		b = fmt.Appendf(b[:0], "%q %d %d %d", im.Name, im.Width, im.Height, len(im.Objects))
		for _, o := range im.Objects {
			for _, v := range [...]float64{o.X, o.Y, o.W, o.H, float64(o.Class)} {
				b = binary.LittleEndian.AppendUint64(b, math.Float64bits(v))
			}
			b = strconv.AppendBool(strconv.AppendBool(b, o.Crowd), o.Ignore)
		}
		hash.Write(b)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// Load decodes image i and clips its boxes to it.
func (s *Source) Load(ctx context.Context, i int, atLeast sample.Size) (sample.Sample, error) {
	_, decoded, err := s.Decode(ctx, i, atLeast)
	if err != nil {
		return sample.Sample{}, err
	}
	return labels.Sample(decoded, s.Upright(i, decoded.Info)), nil
}

// Decode returns image i's file and its pixels. Errors are as for Load.
func (s *Source) Decode(ctx context.Context, i int, atLeast sample.Size) (content []byte, decoded imagefile.Decoded, err error) {
	err = s.access(ctx, i, func(path string) (err error) {
		if content, err = imagefile.ReadFile(path); err == nil {
			decoded, err = imagefile.Decode(content, atLeast)
		}
		return err
	})
	return content, decoded, err
}

// Probe reads image i's header. Errors are as for Load.
func (s *Source) Probe(ctx context.Context, i int) (info imagefile.Info, err error) {
	err = s.access(ctx, i, func(path string) (err error) {
		info, err = imagefile.ProbeFile(path)
		return err
	})
	return info, err
}

// Upright returns image i's objects in the upright pixels of its file, and logs the first mismatch of each kind.
func (s *Source) Upright(i int, file imagefile.Info) []sample.Object {
	objects, mismatch := s.Set.Images[i].Upright(file)
	if mismatch.Kind != "" {
		if _, told := s.warned.LoadOrStore(mismatch.Kind, true); !told {
			s.log.Warn(mismatch.String() + ". `goyolox check` lists all such images.")
		}
	}
	return objects
}

// Truth opens images only if the source is measured, or the labels are fractions of a size that they do not give.
func (s *Source) Truth(ctx context.Context) (*sample.Truth, error) {
	truth := &sample.Truth{Classes: s.Set.Classes, Images: make([]sample.TruthImage, s.Len())}
	err := formats.Parallel(ctx, s.Len(), func(i int) error {
		im := &s.Set.Images[i]
		truth.Images[i] = sample.TruthImage{ID: im.ID, Objects: im.Objects}
		if len(im.Objects) == 0 || (!s.measured && !im.Relative) {
			return nil
		}
		info, err := s.Probe(ctx, i)
		if errors.Is(err, sample.ErrBad) {
			if !im.Relative {
				return nil
			}
			// Nothing is detected in an unreadable image, so its size only decides in which area range its boxes are missed.
			info, err = imagefile.Info{Width: 640, Height: 640}, nil
		}
		if err == nil {
			truth.Images[i].Objects = s.Upright(i, info)
		}
		return err
	})
	return truth, err
}
