//go:build gpu

package kernels

import _ "embed" // for Fatbin

// Fatbin is module.cu, compiled by `make kernels` for sm_70, 75, 80 and 90, with PTX for later GPUs.
//
//go:embed module.fatbin
var Fatbin string
