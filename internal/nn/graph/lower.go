package graph

import (
	"fmt"

	"goyolox/internal/device"
	"goyolox/internal/nn/params"
)

// lowering turns a graph into a program.
type lowering struct {
	layout  *params.Layout
	traits  device.Traits
	state   device.Ptr
	filters map[*params.Layer]device.Weights

	training bool
	grads    device.Ptr

	program Program
	arena   arena
	err     error

	packed map[*Node]device.Tensor   // the buffer of each node that has one of its own
	values map[*Node]device.Tensor   // where to read a forward node, which may be a slice
	saved  map[*Node]device.Tensor   // what a Norm or Pool keeps for the backward pass
	terms  map[*Node][]device.Window // what sums to each gradient that has been computed
}

func newLowering(m *Model, d device.Device, w Weights) *lowering {
	filters, _ := m.filters(d, w)
	return &lowering{
		layout: m.Layout, traits: d.Traits(), state: w.State, filters: filters,
		packed: map[*Node]device.Tensor{}, values: map[*Node]device.Tensor{},
		saved: map[*Node]device.Tensor{}, terms: map[*Node][]device.Window{},
	}
}

func (l *lowering) emit(layer *params.Layer, op device.Op) {
	name := ""
	if layer != nil {
		name = layer.Parts[0].Name
	}
	l.program.Ops = append(l.program.Ops, op)
	l.program.Names = append(l.program.Names, name)
}

func (l *lowering) fail(format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf("lower the graph: "+format, args...)
	}
}

func (l *lowering) finish() (*Program, error) {
	if l.err != nil {
		return nil, l.err
	}
	p := l.program
	markSpareGradients(p.Ops)
	p.Finished = l.finished()
	p.offsets, p.ArenaBytes = l.arena.place(p.Input.Ptr, p.Ops)
	p.blocks = l.arena.blocks
	return &p, nil
}

func (l *lowering) temporary(t device.Type, s Shape) device.Tensor {
	tensor := device.Tensor{Type: t, N: s.N, H: s.H, W: s.W, C: s.C, Stride: s.C}
	tensor.Ptr = l.arena.add(tensor.Bytes())
	return tensor
}

// buffer returns the packed buffer of a node, which it makes at the first call.
func (l *lowering) buffer(n *Node) device.Tensor {
	if _, ok := l.packed[n]; !ok {
		shape := n.Shape
		shape.C = roundUp(shape.C, l.traits.ChannelMultiple)
		l.packed[n] = l.temporary(l.traits.Activations, shape)
	}
	return l.packed[n]
}

// limited checks that one op can take the windows, and returns them.
func (l *lowering) limited(windows []device.Window) []device.Window {
	if len(windows) == 0 || len(windows) > device.MaxWindows {
		l.fail("an op would have %d windows", len(windows))
	}
	return windows
}

// single returns the only window, for an op that takes a plain tensor.
func (l *lowering) single(windows []device.Window) device.Tensor {
	if len(windows) != 1 {
		l.fail("an op that takes one tensor would have %d", len(windows))
		return device.Tensor{}
	}
	return windows[0].Tensor
}

// shifted renumbers windows for a tensor in which their channels start that much later.
func shifted(windows []device.Window, channels int) []device.Window {
	var moved []device.Window
	for _, w := range windows {
		w.First += channels
		moved = append(moved, w)
	}
	return moved
}
