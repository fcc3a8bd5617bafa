package graph

import (
	"maps"
	"slices"

	"goyolox/internal/device"
)

// loss emits the assignment and the loss, which fills the seeds of the backward graph.
func (l *lowering) loss(g *Graph, t Training) {
	head := l.program.Head
	perAnchor := Shape{g.Nodes[0].Shape.N, 1, head.Anchors(), 1}
	words := func(s Shape) device.Ptr { return l.temporary(device.F32, s).Ptr }
	assignment := device.Assignment{Box: words(perAnchor), IoU: words(perAnchor)}
	l.emit(nil, device.Assign{Head: head, Labels: t.Labels, Out: assignment, Claims: words(Shape{1, 1, t.Labels.Capacity, 1})})

	seeds := map[*Node]device.Tensor{}
	for _, n := range g.Nodes {
		if n.Kind == seed {
			seeds[n.forward] = l.buffer(n)
		}
	}
	op := device.Loss{Head: head, Labels: t.Labels, Assignment: assignment, Settings: t.Settings, Counters: t.Counters, Losses: t.Losses}
	for i, p := range g.Predictions {
		op.Grads[i] = device.LevelGrad{
			Box: seeds[p.Box], BoxBias: floatAt(l.grads, p.Box.Layer.Bias()),
			Class: seeds[p.Class], ClassBias: floatAt(l.grads, p.Class.Layer.Bias()),
		}
	}
	l.emit(nil, op)
}

// backward emits the backward pass. Sums, slices and embeddings cost nothing: a gradient stays
// a list of windows until a NormBackward adds them up as it reads.
func (l *lowering) backward(g *Graph) {
	first := slices.IndexFunc(g.Nodes, func(n *Node) bool { return n.Kind == seed })
	var computed []*Node // the gradients of activations that have a buffer
	var inputGrad *Node  // waits for the weights' gradient, since one op computes both
	for _, n := range g.Nodes[first:] {
		switch n.Kind {
		case normInput:
			norm := n.forward
			l.recomputeInput(norm.Inputs[0])
			l.packed[n] = l.buffer(norm.Inputs[0])
			l.emit(norm.Layer, device.NormBackward{
				X: l.packed[n], Affine: floatAt(l.state, norm.Layer.Affine), Saved: l.saved[norm].Ptr,
				Grads: slices.Clone(l.limited(l.gradient(n.Inputs[0]))), DAffine: floatAt(l.grads, norm.Layer.Affine),
			})
			l.terms[n] = nil
		case convInput:
			inputGrad = n
		case convWeights:
			conv := n.forward
			op := device.ConvBackward{
				Weights: l.filters[conv.Layer], X: l.buffer(conv.Inputs[0]), DY: l.buffer(n.Inputs[0]),
				DWeights: floatAt(l.grads, conv.Layer.Weights),
				Sparse:   g.predictsClasses(conv), // only matched anchors have a class loss
			}
			if inputGrad != nil {
				if sibling := l.sibling(inputGrad, computed); sibling != nil {
					op.DX, op.Accumulate = l.buffer(sibling), true
					l.terms[inputGrad] = nil
				} else {
					op.DX = l.compute(inputGrad)
					computed = append(computed, inputGrad)
				}
			}
			inputGrad = nil
			l.emit(conv.Layer, op)
		case upsampleBack:
			l.emit(nil, device.UpsampleBackward{DY: l.single(l.gradient(n.Inputs[0])), DX: l.compute(n)})
		case poolBack:
			l.emit(nil, device.PoolBackward{DY: l.single(l.gradient(n.Inputs[0])), Argmax: l.saved[n.forward], DX: l.compute(n)})
		}
	}
}

func (g *Graph) predictsClasses(conv *Node) bool {
	return slices.ContainsFunc(g.Predictions[:], func(p Prediction) bool { return p.Class == conv })
}

// recomputeInput is activation checkpointing: it repeats the BatchNorm and SiLU that made the input of a dense
// 3x3 convolution, so that the forward pass need not keep that input.
func (l *lowering) recomputeInput(conv *Node) {
	input, filter := conv.Inputs[0], conv.Layer.Filter
	switch {
	case !l.traits.ComputeBound, filter.Size == 1, filter.Depthwise:
		return
	case input.Kind != Norm, input.Layer.Frozen, len(input.Inputs) > 1: // a residual would have to be kept instead
		return
	case slices.ContainsFunc(input.readers, func(reader *Node) bool { return reader.Kind == Conv && reader != conv }):
		return
	}
	delete(l.packed, input)
	unused := func() device.Ptr { return l.temporary(device.F32, Shape{1, 1, 2, input.Shape.C}).Ptr }
	l.emit(input.Layer, device.Norm{
		X: l.buffer(input.Inputs[0]), Affine: floatAt(l.state, input.Layer.Affine),
		Outs: []device.Window{{Tensor: l.buffer(input)}}, Saved: unused(), Stats: unused(),
	})
}

// compute gives a gradient a buffer of its own.
func (l *lowering) compute(n *Node) device.Tensor {
	l.terms[n] = []device.Window{{Tensor: l.buffer(n)}}
	return l.buffer(n)
}

// gradient returns the windows that sum to a gradient.
func (l *lowering) gradient(n *Node) []device.Window {
	var windows []device.Window
	switch n.Kind {
	case sum:
		for _, term := range n.Inputs {
			windows = append(windows, l.gradient(term)...)
		}
	case embed:
		windows = shifted(l.gradient(n.Inputs[0]), n.First)
	case Slice:
		for _, w := range l.gradient(n.Inputs[0]) {
			from, to := max(w.First, n.First), min(w.First+w.C, n.First+n.Shape.C)
			if from < to {
				windows = append(windows, device.Window{Tensor: w.Slice(from-w.First, to-from), First: from - n.First})
			}
		}
	default:
		windows = l.terms[n]
	}
	return windows
}

// sibling finds a computed gradient that n can be added to in place: one that, from now on,
// is only ever read in the same sums as n. That keeps a chain of residuals down to two windows.
func (l *lowering) sibling(n *Node, computed []*Node) *Node {
	readers := l.laterReaders(n)
	for _, other := range computed {
		if other.Shape == n.Shape && maps.Equal(readers, l.laterReaders(other)) && !l.readByLastOp(l.buffer(other)) {
			return other
		}
	}
	return nil
}

// laterReaders counts the ways in which ops not yet emitted read n, looking through sums.
func (l *lowering) laterReaders(n *Node) map[*Node]int {
	readers := map[*Node]int{}
	var visit func(*Node)
	visit = func(n *Node) {
		for _, reader := range n.readers {
			if reader.Kind == sum {
				visit(reader)
			} else if _, done := l.terms[reader]; !done {
				readers[reader]++
			}
		}
	}
	visit(n)
	return readers
}

// readByLastOp reports whether the last op is a NormBackward that reads t.
// A device may fuse that with the next op, which must then not write t.
func (l *lowering) readByLastOp(t device.Tensor) bool {
	last, _ := l.program.Ops[len(l.program.Ops)-1].(device.NormBackward)
	return slices.ContainsFunc(last.Grads, func(w device.Window) bool { return w.Ptr == t.Ptr })
}

// finished returns, for each op, how many leading values of the gradient buffer are final after it.
func (l *lowering) finished() []int {
	counts := make([]int, len(l.program.Ops))
	done := map[device.Ptr]int{}
	leading := 0
	for i, op := range l.program.Ops {
		if conv, ok := op.(device.ConvBackward); ok {
			done[conv.DWeights] = conv.Weights.Count()
			for done[floatAt(l.grads, leading)] > 0 {
				leading += done[floatAt(l.grads, leading)]
			}
		}
		counts[i] = leading
	}
	return counts
}
