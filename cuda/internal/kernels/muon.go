package kernels

// #include "args.h"
import "C"

import (
	"slices"

	"goyolox/internal/device"
)

// muon updates op's matrices, as many in each launch as its argument holds.
func (l *lowering) muon(op device.Update, o device.Muon) {
	for matrices := range slices.Chunk(op.Matrices, C.MAX_MATRICES) {
		args := C.struct_MuonArgs{
			update: updateArgs(op), count: i32(len(matrices)),
			momentum: device.MuonMomentum, grad_share: 1 - device.MuonMomentum, epsilon: device.MuonEpsilon,
			weight_decay: C.float(o.WeightDecay),
			a:            device.NewtonSchulzA, b: device.NewtonSchulzB, c: device.NewtonSchulzC,
		}
		xBytes, gramBytes := 0, 0
		for i, m := range matrices {
			_, width := m.Sides()
			args.at[i] = C.struct_MuonMatrix{
				x: l.scratch(4 * m.Count()), spare: l.scratch(4 * m.Count()),
				polynomial: l.scratch(4 * width * width), squares: l.scratch(8 * allTiles(m)),
				first: i32(m.First), rows: i32(m.Rows), columns: i32(m.Columns), step_scale: C.float(o.StepScale(m)),
			}
			xBytes += 4 * m.Count()
			gramBytes += 4 * width * width
		}
		launchTiles := func(kernel string, tiles func(device.Matrix) int, bytes int) {
			blocks := 0
			for i, m := range matrices {
				args.at[i].first_block = i32(blocks)
				blocks += tiles(m)
			}
			launch(l, kernel, shape{grid: [3]int{blocks, 1, 1}, block: [3]int{threads, 1, 1}}, bytes, args)
		}

		launchTiles("muon_begin_any", allTiles, 4*xBytes)
		launchTiles("muon_normalize_any", allTiles, 2*xBytes)
		for range device.NewtonSchulzSteps {
			launchTiles("muon_gram_any", lowerGramTiles, xBytes+gramBytes)
			launchTiles("muon_polynomial_any", lowerGramTiles, 2*gramBytes)
			launchTiles("muon_multiply_any", allTiles, 2*xBytes+gramBytes)
			for i := range matrices {
				args.at[i].x, args.at[i].spare = args.at[i].spare, args.at[i].x
			}
		}
		launchTiles("muon_finish_any", allTiles, 5*xBytes)
	}
}

func allTiles(m device.Matrix) int {
	return ceilDiv(m.Rows, C.MUON_TILE) * ceilDiv(m.Columns, C.MUON_TILE)
}

// lowerGramTiles counts the tiles on and below the diagonal of the matrix's Gram matrix.
func lowerGramTiles(m device.Matrix) int {
	_, width := m.Sides()
	across := ceilDiv(width, C.MUON_TILE)
	return across * (across + 1) / 2
}
