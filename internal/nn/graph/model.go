package graph

import (
	"strings"

	"goyolox/internal/device"
	"goyolox/internal/nn/params"
)

// SizeMultiple is what an input's height and width must be multiples of: the largest stride.
const SizeMultiple = 32

// Model is a network's definition with the layout of its tensors.
type Model struct {
	Layout *params.Layout
	define Definition
}

// NewModel lays out a network. The layers whose names start with one of frozen do not learn.
func NewModel(define Definition, frozen ...string) (*Model, error) {
	b := &Builder{expr: newExpression(), frozen: func(name string) bool {
		for _, prefix := range frozen {
			if strings.HasPrefix(name, prefix) {
				return true
			}
		}
		return false
	}}
	define(b, b.input(1, SizeMultiple, SizeMultiple))
	if _, err := b.expr.sorted(); err != nil {
		return nil, err
	}
	return &Model{Layout: params.NewLayout(b.layers), define: define}, nil
}

func (b *Builder) input(batch, height, width int) *Node {
	const focusChannels = 12
	return b.expr.add(&Node{Kind: Input, Shape: Shape{batch, height / 2, width / 2, focusChannels}})
}

// Graph is a model at one input size.
type Graph struct {
	Nodes       []*Node // in the order to run them; the first is the Input
	Predictions [device.Levels]Prediction
}

// Forward returns the forward graph.
func (m *Model) Forward(batch, height, width int) (*Graph, error) {
	return m.build(batch, height, width, false)
}

func (m *Model) build(batch, height, width int, backward bool) (*Graph, error) {
	b := &Builder{expr: newExpression(), layers: m.Layout.Layers}
	predictions := m.define(b, b.input(batch, height, width))
	if backward {
		var outputs []*Node
		for _, p := range predictions {
			outputs = append(outputs, p.Box, p.Class)
		}
		b.expr.differentiate(outputs)
	}
	nodes, err := b.expr.sorted()
	return &Graph{Nodes: nodes, Predictions: predictions}, err
}

// Weights is where a model's values are on a device.
type Weights struct {
	State    device.Ptr // the flat buffer
	Packed   device.Ptr // PackedBytes for the device's own copies
	Training bool       // the layers that are not frozen learn
}

// PackedBytes is the size of the device's own copies of all filters.
func (m *Model) PackedBytes(d device.Device, training bool) int {
	_, bytes := m.filters(d, Weights{Training: training})
	return bytes
}

// Pack returns the op that refreshes the device's copies: of all filters, or only of those that learn.
func (m *Model) Pack(d device.Device, w Weights, frozenToo bool) device.Pack {
	var op device.Pack
	filters, _ := m.filters(d, w)
	for _, layer := range m.Layout.Layers {
		if frozenToo || !layer.Frozen {
			op.Weights = append(op.Weights, filters[layer])
		}
	}
	return op
}

func (m *Model) filters(d device.Device, w Weights) (filters map[*params.Layer]device.Weights, bytes int) {
	filters = map[*params.Layer]device.Weights{}
	for _, layer := range m.Layout.Layers {
		filter := layer.Filter
		filter.Learns = w.Training && !layer.Frozen
		filters[layer] = device.Weights{Filter: filter, Master: floatAt(w.State, layer.Weights), Packed: w.Packed.Add(bytes)}
		bytes += roundUp(d.PackedBytes(filter), device.Alignment)
	}
	return filters, bytes
}

func floatAt(base device.Ptr, index int) device.Ptr { return base.Add(index * device.F32.Bytes()) }

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
