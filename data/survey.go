package data

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"goyolox/data/internal/audit"
	"goyolox/data/internal/labels"
	"goyolox/data/internal/survey"
	"goyolox/internal/sys/parallel"
	"goyolox/internal/vision/imagefile"
	"goyolox/internal/vision/sample"
)

// surveyOf returns a split's images, each seen in small, and their labels. Each dataset's share is a part, numbered from firstPart.
// It reads them only once. The split may be nil.
func (d *Dataset) surveyOf(ctx context.Context, s *split, firstPart int) (images []survey.Image, names []*labels.Image, err error) {
	for n, leaf := range s.leaves() {
		if leaf.surveyed == nil {
			surveyed, err := leaf.asPart().Survey(ctx, d.config.Log, false)
			if err != nil {
				return nil, nil, err
			}
			leaf.surveyed = surveyed
		}
		images, names = slices.Grow(images, leaf.source.Len()), slices.Grow(names, leaf.source.Len())
		for i, im := range leaf.surveyed.Images {
			im.Part = firstPart + n
			images, names = append(images, im), append(names, &leaf.surveyed.Labels[i])
		}
	}
	return images, names, nil
}

func (s *split) asPart() audit.Part { return audit.Part{Files: s.files, Shards: s.shards} }

// sampled is an image that was picked to stand for others.
type sampled struct {
	leaf  *split
	index int
}

// pick returns up to that many images from all over a split. Of shards it takes fewer, since each costs a request for a whole block.
func (s *split) pick(most int) []sampled {
	const mostOfLargeShards = 32
	var picked []sampled
	for _, leaf := range s.leaves() {
		count := max(1, most*leaf.source.Len()/max(1, s.source.Len()))
		if leaf.shardBytes() > compareBytes {
			count = min(count, mostOfLargeShards)
		}
		for i := range labels.EvenlySpaced(leaf.source.Len(), count) {
			picked = append(picked, sampled{leaf, i})
		}
	}
	return picked
}

// SampleLabels returns the labels of up to 1,000 training images, from all over the split and with the sizes of their files.
// The input's shape and the tiles are chosen from these, by check and finetune alike.
func (d *Dataset) SampleLabels(ctx context.Context) ([]sample.TruthImage, error) {
	const most = 1000
	train := d.splitOrOnly(labels.Train)
	if train == nil {
		return nil, nil
	}
	images, err := probeAll(ctx, train.pick(most))
	return slices.DeleteFunc(images, func(im sample.TruthImage) bool { return im.Width == 0 }), err
}

// MeasureTrain returns the labels of every image of Train, with the size of its file whatever the labels declare.
// An image that cannot be read has none.
func (t Training) MeasureTrain(ctx context.Context) ([]sample.TruthImage, error) {
	var images []sample.TruthImage
	for _, leaf := range t.train.leaves() {
		if leaf.files == nil {
			truth, err := leaf.source.Truth(ctx) // which reads shards block by block
			if err != nil {
				return nil, err
			}
			images = append(images, truth.Images...)
			continue
		}
		measured, err := probeAll(ctx, leaf.pick(leaf.source.Len()))
		if err != nil {
			return nil, err
		}
		images = append(images, measured...)
	}
	return images, nil
}

func probeAll(ctx context.Context, picked []sampled) ([]sample.TruthImage, error) {
	images := make([]sample.TruthImage, len(picked))
	err := parallel.For(ctx, len(picked), func(n int) error {
		im, info, err := picked[n].probe(ctx)
		if errors.Is(err, sample.ErrBad) {
			return nil
		}
		if err != nil {
			return err
		}
		objects, _ := im.Upright(info)
		images[n] = sample.TruthImage{ID: im.ID, Objects: objects, Width: info.Width, Height: info.Height}
		return nil
	})
	return images, err
}

func (s sampled) probe(ctx context.Context) (labels.Image, imagefile.Info, error) {
	if files := s.leaf.files; files != nil {
		info, err := files.Probe(ctx, s.index)
		return files.Set.Images[s.index], info, err
	}
	im, file, err := s.leaf.shards.Read(ctx, s.index)
	if err != nil {
		return im, imagefile.Info{}, err
	}
	info, err := imagefile.Probe(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return im, info, sample.ErrBad
	}
	return im, info, nil
}
