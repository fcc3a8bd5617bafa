package kernels

/*
#define GO_SIDE
#include "args.h"
*/
import "C"

import (
	"cmp"
	"slices"

	"goyolox/internal/device"
)

const (
	// The weights for each thread in a group of matrices: what fits its cache, and what bounds the workspace.
	usualGroupWeights, mostGroupWeights = 1 << 15, 1 << 17

	symmetricRows  = 32 // in a task of a symmetric product: the fewer, the less of it is above the diagonal
	multipliedRows = 96 // of X, in a task of muon_multiply
)

// muon updates op's matrices.
func (p *programBuilder) muon(op device.Update, o device.Muon) {
	var squarish, long []device.Matrix
	for _, m := range op.Matrices {
		if length, width := m.Sides(); length >= 2*width {
			long = append(long, m)
		} else {
			squarish = append(squarish, m)
		}
	}
	p.muonGroups(op, o, squarish, (*muonGroup).iterate)
	p.muonGroups(op, o, long, (*muonGroup).iterateOnGram)
}

// muonGroups takes the matrices in groups that fit the threads' caches.
// Threads that share a matrix pass it between their caches at every step. So matrices of like size go together,
// as many for each thread, and a thread's share of the tasks is mostly whole matrices.
func (p *programBuilder) muonGroups(op device.Update, o device.Muon, matrices []device.Matrix, orthogonalize func(*muonGroup)) {
	slices.SortStableFunc(matrices, func(a, b device.Matrix) int { return cmp.Compare(muonWork(b), muonWork(a)) })
	for len(matrices) > 0 {
		p.sharedUsed = 0 // the last group's workspace is free
		g := &muonGroup{programBuilder: p, verdict: address(op.Verdict)}
		for len(matrices) > 0 && !g.isFull() {
			g.add(op, o, matrices[0])
			matrices = matrices[1:]
		}
		emit(p, C.KERNEL_muon_begin, len(g.matrices), g.matrices...)
		orthogonalize(g)
		emit(p, C.KERNEL_muon_finish, len(g.matrices), g.matrices...)
	}
}

// muonWork is about proportional to the time that a matrix's iteration takes.
func muonWork(m device.Matrix) int {
	_, width := m.Sides()
	return m.Count() * width
}

// muonGroup is some matrices that go through the Newton-Schulz iteration together. A step has the tasks of all of them.
type muonGroup struct {
	*programBuilder
	verdict  C.uint64_t
	matrices []C.muon_args
	weights  int
	x        operand
}

func (g *muonGroup) isFull() bool {
	if len(g.matrices)%g.threads == 0 {
		return g.weights >= g.threads*usualGroupWeights
	}
	return g.weights >= g.threads*mostGroupWeights
}

// operand is the address of one of the iteration's values, for each matrix of a group.
type operand []C.uint64_t

func (g *muonGroup) add(op device.Update, o device.Muon, m device.Matrix) {
	length, width := m.Sides()
	stride := tileStride(width)
	x := g.shared(4 * length * stride)
	g.needScratch(multipliedRows * stride)
	g.weights += m.Count()
	g.x = append(g.x, x)
	g.matrices = append(g.matrices, C.muon_args{
		update: updateArgs(op), first: C.ptrdiff_t(m.First), rows: C.int(m.Rows), columns: C.int(m.Columns),
		x: x, length: C.int(length), width: C.int(width), stride: C.ptrdiff_t(stride),
		momentum: device.MuonMomentum, gradient_share: 1 - device.MuonMomentum, epsilon: device.MuonEpsilon,
		weight_decay: C.float(o.WeightDecay), step_scale: C.float(o.StepScale(m)),
	})
}

// reserveSquare reserves a [width][width] value.
func (g *muonGroup) reserveSquare() (square operand) {
	for _, m := range g.matrices {
		square = append(square, g.shared(4*int(m.width)*int(m.stride)))
	}
	return square
}

// iterate is the iteration as device.Muon states it.
func (g *muonGroup) iterate() {
	gram, polynomial := g.reserveSquare(), g.reserveSquare()
	for range device.NewtonSchulzSteps {
		g.emitProducts(C.KERNEL_muon_symmetric, gram, g.x, g.x)
		g.emitProducts(C.KERNEL_muon_polynomial, polynomial, gram, gram)
		g.emitProducts(C.KERNEL_muon_multiply, g.x, g.x, polynomial)
	}
}

// iterateOnGram reaches the same X with fewer products of its length. If X becomes X P, its Gram matrix S becomes
// P S P, so X need only be multiplied once for several steps, by the product of their P. All these are polynomials of
// the first S, so they commute and their products are symmetric. Rounding grows with each step: five in a row
// lose two digits, so S is computed afresh after three.
func (g *muonGroup) iterateOnGram() {
	const firstGramSteps = 3
	gram, polynomial, total, spare := g.reserveSquare(), g.reserveSquare(), g.reserveSquare(), g.reserveSquare()
	for _, steps := range []int{firstGramSteps, device.NewtonSchulzSteps - firstGramSteps} {
		g.emitProducts(C.KERNEL_muon_symmetric, gram, g.x, g.x)
		g.emitProducts(C.KERNEL_muon_polynomial, total, gram, gram)
		latest := total
		for range steps - 1 {
			g.emitProducts(C.KERNEL_muon_symmetric, spare, latest, gram)
			g.emitProducts(C.KERNEL_muon_symmetric, gram, spare, latest)
			g.emitProducts(C.KERNEL_muon_polynomial, polynomial, gram, gram)
			g.emitProducts(C.KERNEL_muon_symmetric, spare, total, polynomial)
			total, spare = spare, total
			latest = polynomial
		}
		g.emitProducts(C.KERNEL_muon_multiply, g.x, g.x, total)
	}
}

// emitProducts emits a step with one product for each matrix, in blocks of the result's rows.
func (g *muonGroup) emitProducts(kernel int, result, left, right operand) {
	if g.sizing {
		return
	}
	var tasks []C.muon_task
	for i, m := range g.matrices {
		rows, perTask, depth := m.width, C.int(symmetricRows), m.width
		switch {
		case kernel == C.KERNEL_muon_multiply:
			rows, perTask = m.length, multipliedRows
		case right[i] == m.x:
			depth = m.length
		}
		for first := C.int(0); first < rows; first += perTask {
			tasks = append(tasks, C.muon_task{
				result: result[i], left: left[i], right: right[i], verdict: g.verdict,
				first: first, end: min(first+perTask, rows), width: m.width, depth: depth, stride: m.stride,
				a: device.NewtonSchulzA, b: device.NewtonSchulzB, c: device.NewtonSchulzC,
			})
		}
	}
	emit(g.programBuilder, kernel, len(tasks), tasks...)
}
